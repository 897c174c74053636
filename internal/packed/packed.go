// Package packed compresses JSON that would be too large for Temporal. The packed
// form is JSON too: an object whose only key is gzip.
package packed

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"fmt"
	"io"
	"math"
)

// PayloadLimit is the 2 MiB that Temporal allows a payload, less room for its envelope.
const PayloadLimit = 2<<20 - 16<<10

// MaxPayload is the very most JSON that Temporal takes, in the envelope of its default converter.
const MaxPayload = 2<<20 - 32

// TooLarge says by how much something passes one of Temporal's limits, and what to do.
func TooLarge(what string, size, limit int, remedy string) error {
	const mib = 1 << 20
	return fmt.Errorf("%s takes %.2f MiB, and Temporal allows %.0f MiB; %s", what, math.Floor(float64(size)/mib*100+1)/100, float64(limit)/mib, remedy)
}

const key = "gzip"

// Marshal returns a value's JSON, packed.
func Marshal[T any](value T) ([]byte, error) {
	var zipped bytes.Buffer
	zipper := gzip.NewWriter(&zipped)
	if err := json.NewEncoder(zipper).Encode(value); err != nil {
		return nil, err
	}
	if err := zipper.Close(); err != nil {
		return nil, err
	}
	return json.Marshal(map[string][]byte{key: zipped.Bytes()})
}

// MarshalToFit returns a value's JSON, packed only if Temporal would refuse it plain.
func MarshalToFit[T any](value T) ([]byte, error) {
	plain, err := json.Marshal(value)
	if err != nil || len(plain) <= PayloadLimit {
		return plain, err
	}
	zipped, err := Marshal(value)
	// Base64 can cost more than gzip saves.
	if len(zipped) >= len(plain) {
		return plain, nil
	}
	return zipped, err
}

// Unpack returns the plain form of JSON that may be packed.
func Unpack(data []byte) ([]byte, error) {
	var object map[string][]byte
	isPacked := json.Unmarshal(data, &object) == nil && len(object) == 1 && object[key] != nil
	if !isPacked {
		return data, nil
	}
	unzipper, err := gzip.NewReader(bytes.NewReader(object[key]))
	if err != nil {
		return nil, err
	}
	return io.ReadAll(unzipper)
}

// Unmarshal reads JSON of either form.
func Unmarshal[T any](data []byte, value *T) error {
	plain, err := Unpack(data)
	if err != nil {
		return err
	}
	return json.Unmarshal(plain, value)
}

// Either is a value that is written in the form that Pack says, and read from both.
type Either[T any] struct {
	Value T
	Pack  bool
}

// MarshalJSON writes the value alone.
func (e Either[T]) MarshalJSON() ([]byte, error) {
	if e.Pack {
		return Marshal(e.Value)
	}
	return json.Marshal(e.Value)
}

// UnmarshalJSON reads the value, and leaves Pack as it is.
func (e *Either[T]) UnmarshalJSON(data []byte) error { return Unmarshal(data, &e.Value) }

// PlainSize is the length of a value's JSON. A workflow may branch on it, but never on
// a packed length, which can differ between versions of Go.
//
//workflowcheck:ignore The encoder's caches have no say in the result.
func PlainSize[T any](value T) int {
	plain, _ := json.Marshal(value) // Whoever sends the value gets the error.
	return len(plain)
}
