// Package quoted reads a number or a boolean that a person, or a template, has put in quotes.
// The type that the value goes into decides, so no key needs code of its own.
//
// This package runs inside workflows, so a different answer can break a replay. See "Changing a workflow" in docs/crashes.md.
package quoted

import (
	"fmt"
	"math"
	"reflect"
	"regexp"
	"strconv"
	"strings"
)

// The texts that Literal reads, in a form that a JSON Schema takes too.
const (
	WholePattern   = `^\s*[-+]?` + digits + `(\.0{0,2})?([eE]\+?[0-9]+)?\s*$`
	NumberPattern  = `^\s*[-+]?(` + digits + `(\.[0-9]*)?|\.[0-9]+)([eE][-+]?[0-9]+)?\s*$`
	BooleanPattern = `^\s*(true|True|TRUE|false|False|FALSE)\s*$`

	// digits allows leading zeros only where octal and decimal agree.
	digits = `(0*[0-9]|[1-9][0-9]*)`
)

var (
	whole       = regexp.MustCompile(WholePattern)
	number      = regexp.MustCompile(NumberPattern)
	boolean     = regexp.MustCompile(BooleanPattern)
	leadingZero = regexp.MustCompile(`^[-+]?0[0-9]+$`)
	thousands   = regexp.MustCompile(`^[-+]?[1-9][0-9]{0,2}(\.[0-9]{3})+$`)
)

// Applies reports whether a type holds a number or a boolean.
func Applies(t reflect.Type) bool {
	zero := reflect.Zero(t)
	return t.Kind() == reflect.Bool || zero.CanInt() || zero.CanUint() || zero.CanFloat()
}

// Literal returns the JSON for what a text means to a type for which Applies holds.
func Literal(text string, want reflect.Type) (string, error) {
	text = strings.TrimSpace(text)
	if want.Kind() == reflect.Bool {
		if !boolean.MatchString(text) {
			return "", fmt.Errorf("found the text %.64q; write true or false", text)
		}
		return strings.ToLower(text), nil
	}
	form, remedy := whole, "write a whole number, such as 3"
	if reflect.Zero(want).CanFloat() {
		form, remedy = number, "write a number, such as 0.01 or 1500"
	}
	if !form.MatchString(text) {
		return "", fmt.Errorf("%s; %s", whyUnread(text), remedy)
	}
	value, err := strconv.ParseFloat(text, 64)
	if err != nil || !holds(want, value) {
		return "", fmt.Errorf("%.64q is out of range; %s", text, remedy)
	}
	return strconv.FormatFloat(value, 'f', -1, 64), nil
}

func holds(t reflect.Type, value float64) bool {
	// From here on a float64 skips whole numbers.
	const exact = 1 << 53
	switch zero := reflect.Zero(t); {
	case zero.CanFloat():
		return !t.OverflowFloat(value)
	case zero.CanUint():
		return value >= 0 && value < exact && !t.OverflowUint(uint64(value))
	}
	return math.Abs(value) < exact && !t.OverflowInt(int64(value))
}

func whyUnread(text string) string {
	form := "found %.64q"
	switch {
	case strings.Contains(text, ","):
		form = "%.64q has a comma, which could mark decimals or thousands"
	case strings.HasSuffix(text, "%"):
		form = "%.64q has a percent sign, and this key takes a plain number"
	case leadingZero.MatchString(text):
		form = "%.64q starts with a zero, so it could be octal or decimal"
	case thousands.MatchString(text):
		form = "%.64q has a point that could mark decimals or thousands"
	}
	return fmt.Sprintf(form, text)
}
