package quoted

import (
	"bytes"
	"cmp"
	"encoding"
	"encoding/json"
	"reflect"
	"slices"
	"strconv"
	"strings"
)

// Error is a text that does not stand for what its key takes.
type Error struct {
	// Path has the keys and list indexes from the top.
	Path  []string
	Cause error
}

func (e *Error) Error() string { return strings.Join(e.Path, ".") + ": " + e.Cause.Error() }

// Strip returns JSON without the quotes around what T takes as a number or a boolean.
// All else stays byte for byte, so a strict decoder still finds an unknown or repeated key.
//
//workflowcheck:ignore The caches of reflect, regexp and the decoder have no say in the result.
func Strip[T any](data []byte) ([]byte, error) {
	// This also bounds the depth of the walk.
	if !json.Valid(data) {
		return data, nil
	}
	s := stripper{data: data, tokens: json.NewDecoder(bytes.NewReader(data)), keys: map[reflect.Type]map[string]reflect.Type{}}
	s.tokens.UseNumber()
	if err := s.value(reflect.TypeFor[T](), nil); err != nil {
		return nil, err
	}
	return append(s.out, data[s.copied:]...), nil
}

// stripper walks JSON beside the type that it is meant for.
type stripper struct {
	data   []byte
	tokens *json.Decoder
	keys   map[reflect.Type]map[string]reflect.Type
	// out stands for data[:copied].
	out    []byte
	copied int
}

// opaque is the type of a value that is left as it is.
var opaque = reflect.TypeFor[any]()

func (s *stripper) value(want reflect.Type, path []string) error {
	for want.Kind() == reflect.Pointer {
		want = want.Elem()
	}
	if readsItself(want) {
		want = opaque
	}
	before := int(s.tokens.InputOffset())
	token, err := s.tokens.Token()
	if err != nil {
		return err
	}
	if opening, nested := token.(json.Delim); nested {
		return s.entries(opening, want, path)
	}
	if text, quoted := token.(string); quoted && Applies(want) {
		literal, err := Literal(text, want)
		if err != nil {
			return &Error{Path: slices.Clone(path), Cause: err}
		}
		start := before + bytes.IndexByte(s.data[before:], '"')
		s.out = append(append(s.out, s.data[s.copied:start]...), literal...)
		s.copied = int(s.tokens.InputOffset())
	}
	return nil
}

// entries walks the rest of a list or an object.
func (s *stripper) entries(opening json.Delim, parent reflect.Type, path []string) error {
	for i := 0; s.tokens.More(); i++ {
		step := strconv.Itoa(i)
		if opening == '{' {
			key, err := s.tokens.Token()
			if err != nil {
				return err
			}
			step, _ = key.(string)
		}
		if err := s.value(s.typeAt(parent, step), append(path, step)); err != nil {
			return err
		}
	}
	_, err := s.tokens.Token()
	return err
}

func (s *stripper) typeAt(parent reflect.Type, step string) reflect.Type {
	switch parent.Kind() {
	case reflect.Slice, reflect.Map:
		return parent.Elem()
	case reflect.Struct:
		if s.keys[parent] == nil {
			s.keys[parent] = keysOf(parent)
		}
		if holds, known := s.keys[parent][step]; known {
			return holds
		}
	}
	return opaque
}

// keysOf gives a struct's JSON keys, with those of the structs that it embeds.
func keysOf(t reflect.Type) map[string]reflect.Type {
	keys := map[string]reflect.Type{}
	for _, field := range reflect.VisibleFields(t) {
		if key, _, _ := strings.Cut(field.Tag.Get("json"), ","); field.IsExported() && (key != "" || !field.Anonymous) {
			keys[cmp.Or(key, field.Name)] = field.Type
		}
	}
	return keys
}

func readsItself(t reflect.Type) bool {
	pointer := reflect.PointerTo(t)
	return pointer.Implements(reflect.TypeFor[json.Unmarshaler]()) || pointer.Implements(reflect.TypeFor[encoding.TextUnmarshaler]())
}
