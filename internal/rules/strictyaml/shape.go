package strictyaml

import (
	"encoding"
	"fmt"
	"math"
	"reflect"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/poolroll/poolroll/internal/quoted"
)

// These limits keep a small file from costing much: aliases multiply values, and
// the library compares every key of a mapping with every other.
const (
	maxValues     = 500_000
	maxText       = 32 << 20
	maxKeys       = 256
	maxMergeDepth = 32
)

// checker walks a document beside the type that it must fit. The library's
// KnownFields finds most of the same faults, but names Go types and no fix.
type checker struct {
	values int
	text   int
	fields map[reflect.Type][]field
}

func newChecker() *checker { return &checker{fields: map[reflect.Type][]field{}} }

func fault(node *yaml.Node, path []string, format string, args ...any) error {
	message := fmt.Sprintf(format, args...)
	if len(path) > 0 {
		message = Path(path) + ": " + message
	}
	return &Error{Line: node.Line, Message: message}
}

func (c *checker) count(node *yaml.Node) error {
	c.values++
	if c.values > maxValues {
		return fault(node, nil, "the file has more than %d values, counting each use of an alias; split it", maxValues)
	}
	c.text += len(resolve(node).Value)
	if c.text > maxText {
		return fault(node, nil, "the file has more than %d MiB of text, counting each use of an alias; split it", maxText>>20)
	}
	return nil
}

func (c *checker) value(written *yaml.Node, want reflect.Type, path []string) error {
	if err := c.count(written); err != nil {
		return err
	}
	if want.Kind() == reflect.Pointer {
		want = want.Elem()
	}
	node := resolve(written)
	switch {
	case !strings.HasPrefix(node.ShortTag(), "!!"):
		return fault(written, path, "YAML reads %.64q as a tag; put the value in quotes", node.Tag)
	case isScalar(want):
		return checkScalar(written, want, path)
	case want.Kind() == reflect.Slice:
		return c.list(written, want, path)
	case isNull(node):
		return nil
	case node.Kind != yaml.MappingNode:
		return fault(written, path, "found %s where keys belong; write %s", describe(node), c.example(want))
	}
	return c.mapping(node, want, path, 0)
}

func isScalar(t reflect.Type) bool {
	kind := t.Kind()
	return reflect.PointerTo(t).Implements(reflect.TypeFor[encoding.TextUnmarshaler]()) ||
		kind != reflect.Struct && kind != reflect.Map && kind != reflect.Slice
}

func checkScalar(written *yaml.Node, want reflect.Type, path []string) error {
	node := resolve(written)
	switch {
	case isNull(node):
		return fault(written, path, "the value is missing; give one, or remove the key")
	case node.Kind != yaml.ScalarNode:
		return fault(written, path, "found %s where one value belongs; write the value alone", describe(node))
	}
	into := reflect.New(want).Interface()
	if text, ok := into.(encoding.TextUnmarshaler); ok {
		if err := text.UnmarshalText([]byte(node.Value)); err != nil {
			return fault(written, path, "%v", err)
		}
	} else if err := unquote(node, want); err != nil {
		return fault(written, path, "%v", err)
	}
	err := node.Decode(into)
	switch {
	// The library would round 0.5 down without a word.
	case want.Kind() == reflect.Int && (err != nil || !isWhole(node)):
		return fault(written, path, "found %s; write a whole number", describe(node))
	case err == nil:
		return nil
	case want.Kind() == reflect.Float64:
		return fault(written, path, "found %s; write a number", describe(node))
	case want.Kind() == reflect.Bool:
		return fault(written, path, "found %s; write true or false", describe(node))
	}
	return fault(written, path, "%s cannot be read as %.64s; remove the tag", describe(node), node.ShortTag())
}

// unquote turns text into the number or boolean that want takes. The text stays, for an alias that wants it as such.
func unquote(node *yaml.Node, want reflect.Type) error {
	// The library takes yes and off for booleans, in quotes or not.
	if !quoted.Applies(want) || node.ShortTag() != "!!str" || node.Decode(reflect.New(want).Interface()) == nil {
		return nil
	}
	if _, err := quoted.Literal(node.Value, want); err != nil {
		return err
	}
	node.Tag, node.Style, node.Value = "", 0, strings.TrimSpace(node.Value)
	return nil
}

func isWhole(node *yaml.Node) bool {
	var number float64
	return node.Decode(&number) == nil && number == math.Trunc(number)
}

func (c *checker) list(written *yaml.Node, want reflect.Type, path []string) error {
	node := resolve(written)
	switch {
	case isNull(node):
		// With its entries commented out, a list must not pass for an absent one.
		return fault(written, path, "the list has no entries; add one, or remove the key")
	case node.Kind != yaml.SequenceNode:
		return fault(written, path, "found %s where a list belongs; start each entry with a dash, as in \"- %s\"",
			describe(node), c.example(want.Elem()))
	}
	for i, entry := range node.Content {
		path := append(path, strconv.Itoa(i))
		if isNull(resolve(entry)) {
			return fault(entry, path, "the entry is empty; fill it in, or remove its dash")
		}
		if err := c.value(entry, want.Elem(), path); err != nil {
			return err
		}
	}
	return nil
}

func (c *checker) mapping(node *yaml.Node, want reflect.Type, path []string, merges int) error {
	if len(node.Content) > 2*maxKeys {
		return fault(node, path, "there are more than %d keys; remove some", maxKeys)
	}
	lines := map[string]int{}
	for i := 0; i < len(node.Content); i += 2 {
		written := node.Content[i]
		value := node.Content[i+1]
		key := resolve(written)
		if key.Kind != yaml.ScalarNode || isNull(key) {
			return fault(written, path, "found %s where a key belongs; write \"key: value\", and fill in any {{template}}", describe(key))
		}
		if first, repeated := lines[key.Value]; repeated {
			return fault(written, path, "the key %.64q is already on line %d; keep one, or start a new list entry with a dash", key.Value, first)
		}
		lines[key.Value] = written.Line
		var err error
		if written.ShortTag() == "!!merge" {
			err = c.merge(value, want, path, merges+1)
		} else {
			err = c.entry(written, value, want, path)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (c *checker) entry(key, value *yaml.Node, parent reflect.Type, path []string) error {
	if err := checkScalar(key, reflect.TypeFor[string](), path); err != nil {
		return err
	}
	name := resolve(key).Value
	c.text += len(name)
	if parent.Kind() == reflect.Map {
		return c.value(value, parent.Elem(), append(path, name))
	}
	for _, field := range c.fieldsOf(parent) {
		if field.key != name {
			continue
		}
		if node := resolve(value); field.emptyWidens && node.Kind == yaml.ScalarNode && (isNull(node) || node.Value == "") {
			return fault(value, append(path, name), "it is empty; give it a value, or leave it out to take in everything")
		}
		return c.value(value, field.holds, append(path, name))
	}
	return fault(key, path, "unknown key %.64q; %s", name, c.suggest(name, parent))
}

// merge checks the value of a "<<" key: a mapping, or a list of them.
func (c *checker) merge(value *yaml.Node, want reflect.Type, path []string, merges int) error {
	if merges > maxMergeDepth {
		return fault(value, path, "merges are nested more than %d deep; check for an anchor that merges itself", maxMergeDepth)
	}
	sources := []*yaml.Node{value}
	if value.Kind == yaml.SequenceNode {
		sources = value.Content
	}
	for _, source := range sources {
		if err := c.count(source); err != nil {
			return err
		}
		if resolve(source).Kind != yaml.MappingNode {
			return fault(source, path, "<< cannot merge %s; give it an alias of keys, as in \"<<: *shared\"", describe(resolve(source)))
		}
		if err := c.mapping(resolve(source), want, path, merges); err != nil {
			return err
		}
	}
	return nil
}

func describe(node *yaml.Node) string {
	switch {
	case node.Kind == yaml.SequenceNode:
		return "a list"
	case node.Kind == yaml.MappingNode:
		return "keys"
	case isNull(node):
		return "nothing"
	}
	return fmt.Sprintf("%.64q", node.Value)
}
