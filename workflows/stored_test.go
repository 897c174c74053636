package workflows

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"flag"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/poolroll/poolroll/internal/rules/hpa"
	"github.com/poolroll/poolroll/internal/rules/runs"
	"github.com/poolroll/poolroll/internal/rules/spec"
	"github.com/poolroll/poolroll/workflows/internal/nodeflow"
	"github.com/poolroll/poolroll/workflows/internal/poolflow"
	"github.com/poolroll/poolroll/workflows/internal/protocol"
)

var statesDir = flag.String("states", "", "a new `folder` in which to save each stored type with every field set")

// storedTypes are what Temporal keeps for the workflows, by the names of their files in testdata/states.
var storedTypes = map[string]reflect.Type{
	"carried-hpa":       reflect.TypeFor[hpaState](),
	"carried-node":      reflect.TypeFor[nodeflow.State](),
	"carried-pool":      reflect.TypeFor[poolflow.State](),
	"carried-semaphore": reflect.TypeFor[semaphoreState](),
	"carried-trigger":   reflect.TypeFor[triggerState](),
	"input-cleanup":     reflect.TypeFor[CleanupInput](),
	"input-upgrade":     reflect.TypeFor[UpgradeInput](),
	"memo-hpa":          reflect.TypeFor[hpa.Status](),
	"memo-node":         reflect.TypeFor[runs.NodeRecord](),
	"memo-upgrade":      reflect.TypeFor[runs.Status](),
	"signal-limits":     reflect.TypeFor[LimitsChange](),
	"signal-node-order": reflect.TypeFor[protocol.RoutedOrder](),
	"signal-set":        reflect.TypeFor[SetOrder](),
	"signal-order":      reflect.TypeFor[Order](),
	"signal-permit":     reflect.TypeFor[protocol.PermitAnswer](),
	"signal-report":     reflect.TypeFor[protocol.NodeReport](),
}

func TestReleasedStatesAreReadWhole(t *testing.T) {
	paths, err := filepath.Glob(filepath.Join("testdata", "states", "*", "*.json"))
	if err != nil || len(paths) == 0 {
		t.Fatalf("there are no states: %v", err)
	}
	for _, path := range paths {
		t.Run(path, func(t *testing.T) {
			kind, known := storedTypes[strings.TrimSuffix(filepath.Base(path), ".json")]
			if !known {
				t.Fatal("no type reads it")
			}
			released, state := readFile(t, path), reflect.New(kind).Interface()
			check(t, json.Unmarshal(released, state))
			if input, strict := state.(*UpgradeInput); strict {
				check(t, input.complaint)
			}
			again, err := json.Marshal(state)
			check(t, err)
			added := cmp.FilterPath(func(at cmp.Path) bool {
				was, _ := at.Last().Values()
				_, isKey := at.Last().(cmp.MapIndex)
				return isKey && !was.IsValid()
			}, cmp.Ignore())
			if diff := cmp.Diff(jsonTree(t, released), jsonTree(t, again), added); diff != "" {
				t.Errorf("reading it drops or changes fields (-released +now):\n%s", diff)
			}
		})
	}
}

// jsonTree decodes an object, or the one that it holds gzipped.
func jsonTree(t *testing.T, text []byte) (tree map[string]any) {
	t.Helper()
	var packed struct{ Gzip []byte }
	if check(t, json.Unmarshal(text, &packed)); packed.Gzip != nil {
		unzipper, err := gzip.NewReader(bytes.NewReader(packed.Gzip))
		check(t, err)
		text, err = io.ReadAll(unzipper)
		check(t, err)
	}
	check(t, json.Unmarshal(text, &tree))
	return tree
}

func TestEveryFieldOfAStoredTypeSurvivesJSON(t *testing.T) {
	if *statesDir != "" {
		// This fails for a folder that exists, so a release's is safe.
		check(t, os.Mkdir(*statesDir, 0o755))
	}
	for name, kind := range storedTypes {
		full, read := reflect.New(kind), reflect.New(kind).Interface()
		new(filler).fill(t, full.Elem())
		text, err := json.MarshalIndent(full.Interface(), "", " ")
		check(t, err)
		check(t, json.Unmarshal(text, read))
		if diff := cmp.Diff(full.Interface(), read, cmpopts.IgnoreUnexported(UpgradeInput{})); diff != "" {
			t.Errorf("%s is not read as it was written:\n%s", name, diff)
		}
		if *statesDir != "" {
			check(t, os.WriteFile(filepath.Join(*statesDir, name+".json"), append(text, '\n'), 0o644))
		}
	}
}

// A filler sets every exported field. Its values differ, so that none can pass for another.
type filler struct{ count int }

func (f *filler) fill(t *testing.T, v reflect.Value) {
	f.count++
	moment := time.Date(2026, time.January, 1, 0, f.count, 0, 0, time.UTC)
	switch into := v.Addr().Interface().(type) {
	case *time.Time:
		*into = moment
	case *metav1.Time:
		*into = metav1.NewTime(moment)
	case *metav1.FieldsV1:
		check(t, into.UnmarshalJSON([]byte("{}")))
	case *resource.Quantity:
		*into = *resource.NewQuantity(int64(f.count), resource.DecimalSI)
	case *spec.Duration:
		*into = spec.Duration(time.Duration(f.count) * time.Second)
	case *spec.Amount:
		*into = spec.Amount{Value: f.count%100 + 1, Percent: f.count%2 == 0}
	default:
		f.fillByKind(t, v)
	}
}

func (f *filler) fillByKind(t *testing.T, v reflect.Value) {
	switch v.Kind() {
	case reflect.Bool:
		v.SetBool(true)
	case reflect.Int, reflect.Int32, reflect.Int64:
		v.SetInt(int64(f.count))
	case reflect.Uint8:
		v.SetUint(uint64(f.count%255 + 1))
	case reflect.Float64:
		v.SetFloat(float64(f.count) + 0.5)
	case reflect.String:
		v.SetString(fmt.Sprint("text-", f.count))
	case reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		f.fill(t, v.Elem())
	case reflect.Slice:
		v.Set(reflect.MakeSlice(v.Type(), 1, 1))
		f.fill(t, v.Index(0))
	case reflect.Map:
		key, value := reflect.New(v.Type().Key()).Elem(), reflect.New(v.Type().Elem()).Elem()
		f.fill(t, key)
		f.fill(t, value)
		v.Set(reflect.MakeMap(v.Type()))
		v.SetMapIndex(key, value)
	case reflect.Struct:
		for field, value := range v.Fields() {
			if field.IsExported() {
				f.fill(t, value)
			}
		}
	default:
		t.Fatalf("cannot fill a %s", v.Type())
	}
}
