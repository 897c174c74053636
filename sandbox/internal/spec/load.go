package spec

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"time"

	goyaml "go.yaml.in/yaml/v3"
	strictjson "sigs.k8s.io/json"
	"sigs.k8s.io/yaml"

	"github.com/poolroll/poolroll/sandbox/internal/clock"
)

// Load reads a sandbox file in YAML or JSON.
func Load(path string) (Sandbox, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return Sandbox{}, err
	}
	sandbox, err := Parse(data)
	if err != nil {
		return Sandbox{}, fmt.Errorf("%s: %w", path, err)
	}
	resolve := func(name *string) {
		if *name != "" && !filepath.IsAbs(*name) {
			*name = filepath.Join(filepath.Dir(path), *name)
		}
	}
	for i := range sandbox.Clusters {
		cluster := &sandbox.Clusters[i]
		resolve(&cluster.Copy)
		for j := range cluster.Manifests {
			resolve(&cluster.Manifests[j])
		}
	}
	return sandbox, nil
}

// Parse decodes and checks the text of a sandbox file.
func Parse(data []byte) (Sandbox, error) {
	if hasSecondDocument(data) {
		return Sandbox{}, errors.New("there is more than one document: list every cluster in the first")
	}
	data, err := yaml.YAMLToJSONStrict(data)
	if err != nil {
		return Sandbox{}, err
	}
	var file struct {
		Clusters []json.RawMessage `json:"clusters"`
		Speed    clock.Speed       `json:"speed"`
	}
	file.Speed = clock.Speed{Idle: 1, Draining: 1}
	if err := decode(data, &file); err != nil {
		return Sandbox{}, err
	}
	sandbox := Sandbox{Speed: file.Speed}
	for i, raw := range file.Clusters {
		cluster, err := parseCluster(raw)
		if err != nil {
			return Sandbox{}, fmt.Errorf("clusters[%d]: %w", i, err)
		}
		sandbox.Clusters = append(sandbox.Clusters, cluster)
	}
	return sandbox, sandbox.validate()
}

// hasSecondDocument finds what the conversion to JSON would drop silently.
func hasSecondDocument(data []byte) bool {
	var first, second any
	decoder := goyaml.NewDecoder(bytes.NewReader(data))
	return decoder.Decode(&first) == nil && decoder.Decode(&second) == nil && second != nil
}

// parseCluster decodes each item over its defaults, so that an explicit zero stays zero.
func parseCluster(data []byte) (Cluster, error) {
	var file struct {
		Cluster
		RawPools []json.RawMessage `json:"pools"`
	}
	file.Timings = Timings{Boot: Duration{2 * time.Second}, Delete: Duration{time.Second}}
	if err := decode(data, &file); err != nil {
		return Cluster{}, err
	}
	for i, raw := range file.RawPools {
		pool := Pool{Zones: 1, CPU: 4}
		if err := decode(raw, &pool); err != nil {
			return Cluster{}, fmt.Errorf("pools[%d]: %w", i, err)
		}
		file.Pools = append(file.Pools, pool)
	}
	for i, api := range file.DeprecatedAPIs {
		file.DeprecatedAPIs[i].Verb = cmp.Or(api.Verb, "update")
	}
	return file.Cluster, nil
}

func decode(data []byte, into any) error {
	unknown, err := strictjson.UnmarshalStrict(data, into)
	if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		problem := fmt.Sprintf("want %s, not %s", describe(mismatch.Type), mismatch.Value)
		if field := strings.TrimPrefix(mismatch.Field, "Cluster."); field != "" {
			problem = field + ": " + problem
		}
		return errors.New(problem)
	}
	if err != nil {
		return err
	}
	if len(unknown) > 0 {
		return fmt.Errorf("%w: remove it or correct its spelling", unknown[0])
	}
	return nil
}

func describe(t reflect.Type) string {
	if t == reflect.TypeFor[Duration]() {
		return "a duration like 2s or 500ms"
	}
	if t == reflect.TypeFor[Minor]() {
		return "a minor like 1.35"
	}
	switch t.Kind() {
	case reflect.Struct, reflect.Map:
		return "a mapping"
	case reflect.Slice:
		return "a list"
	case reflect.String:
		return "text"
	case reflect.Bool:
		return "true or false"
	case reflect.Float64:
		return "a number"
	default:
		return "a whole number"
	}
}
