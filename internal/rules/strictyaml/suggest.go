package strictyaml

import (
	"fmt"
	"reflect"
	"strings"
)

// field is a key that a struct takes.
type field struct {
	key   string
	holds reflect.Type
	// emptyWidens is set by the tag empty:"widens", on a filter that an unset template variable must not lift.
	emptyWidens bool
}

// fieldsOf lists a struct's keys, with those of the structs that it embeds inline.
func (c *checker) fieldsOf(t reflect.Type) []field {
	if _, known := c.fields[t]; !known && t.Kind() == reflect.Struct {
		for _, member := range reflect.VisibleFields(t) {
			if key, _, _ := strings.Cut(member.Tag.Get("yaml"), ","); key != "" {
				c.fields[t] = append(c.fields[t], field{key: key, holds: member.Type, emptyWidens: member.Tag.Get("empty") == "widens"})
			}
		}
	}
	return c.fields[t]
}

// example shows how a mapping of this type starts.
func (c *checker) example(t reflect.Type) string {
	if fields := c.fieldsOf(t); len(fields) > 0 {
		return "{" + fields[0].key + ": ...}"
	}
	return "{key: value}"
}

// suggest returns the likely fix for a key that parent does not take.
func (c *checker) suggest(unknown string, parent reflect.Type) string {
	var keys, homes []string
	nearest := ""
	least := min(3, len(unknown)/2+1)
	for _, known := range c.fieldsOf(parent) {
		keys = append(keys, known.key)
		if len(unknown) < 2*len(known.key) {
			if edits := distance(strings.ToLower(unknown), strings.ToLower(known.key)); edits < least {
				nearest = known.key
				least = edits
			}
		}
		for _, inner := range c.fieldsOf(known.holds) {
			if inner.key == unknown {
				homes = append(homes, known.key)
			}
		}
	}
	switch {
	case len(homes) > 0:
		return "it belongs under " + strings.Join(homes, " or ")
	case nearest != "":
		return fmt.Sprintf("did you mean %q?", nearest)
	case unknown != "" && strings.Trim(unknown, "0123456789") == "":
		return "inside {braces}, a comma ends a value, so write a number as 0.01 or 1500"
	case strings.Contains(unknown, "="):
		return "inside {braces}, put quotes around a value that has a comma"
	}
	return "the keys here are " + strings.Join(keys, ", ")
}

// distance counts the insertions, deletions and changes that turn a into b.
func distance(a, b string) int {
	row := make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range len(a) {
		diagonal := row[0]
		row[0] = i + 1
		for j := range len(b) {
			change := diagonal
			if a[i] != b[j] {
				change++
			}
			diagonal = row[j+1]
			row[j+1] = min(change, row[j]+1, row[j+1]+1)
		}
	}
	return row[len(b)]
}
