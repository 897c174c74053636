// Package quotedtest tries every number and boolean of a type in quotes, so that a new key cannot be missed.
package quotedtest

import (
	"cmp"
	"encoding"
	"encoding/json"
	"fmt"
	"reflect"
	"strconv"
	"strings"
	"testing"
)

// EachKey gives read two JSON documents for each such key of T, one plain and one quoted, and wants one result.
func EachKey[T any](t *testing.T, read func(text string) (T, error)) {
	t.Helper()
	keys := 0
	walk(reflect.TypeFor[T](), "%s", func(form, literal string) {
		keys++
		text := fmt.Sprintf(form, strconv.Quote(literal))
		want, plainErr := read(fmt.Sprintf(form, literal))
		got, err := read(text)
		if err := cmp.Or(plainErr, err); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s is not read as it is without quotes: %v", text, err)
		}
	})
	if keys == 0 {
		t.Error("found no key to try")
	}
}

// walk calls try with a document that has %s in place of a value, and a value that fits there.
func walk(t reflect.Type, form string, try func(form, literal string)) {
	within := func(inner string) string { return fmt.Sprintf(form, inner) }
	zero := reflect.Zero(t)
	_, readsText := reflect.New(t).Interface().(encoding.TextUnmarshaler)
	_, readsJSON := reflect.New(t).Interface().(json.Unmarshaler)
	switch kind := t.Kind(); {
	case form != "%s" && (readsText || readsJSON):
		// A type that reads itself has its own tests.
	case kind == reflect.Pointer:
		walk(t.Elem(), form, try)
	case kind == reflect.Slice && t.Elem().Kind() != reflect.Uint8:
		walk(t.Elem(), within("[%s]"), try)
	case kind == reflect.Map:
		walk(t.Elem(), within(`{"key": %s}`), try)
	case kind == reflect.Struct:
		for field := range t.Fields() {
			key, _, _ := strings.Cut(field.Tag.Get("json"), ",")
			if field.Anonymous && key == "" {
				walk(field.Type, form, try)
			} else if field.IsExported() && key != "-" {
				walk(field.Type, within(`{"`+cmp.Or(key, field.Name)+`": %s}`), try)
			}
		}
	case kind == reflect.Bool:
		try(form, "true")
	case zero.CanInt() || zero.CanUint():
		try(form, "3")
	case zero.CanFloat():
		try(form, "0.01")
	}
}
