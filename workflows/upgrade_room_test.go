package workflows

import (
	"cmp"
	"encoding/json"
	"reflect"
	"strings"
	"testing"

	"go.temporal.io/sdk/converter"

	"github.com/poolroll/poolroll/internal/packed"
	"github.com/poolroll/poolroll/internal/rules/runs"
	"github.com/poolroll/poolroll/internal/rules/spec"
)

// fileOfSize returns a file whose JSON has exactly so many bytes.
func fileOfSize(t *testing.T, size int) spec.Upgrade {
	file := spec.Upgrade{Clusters: []spec.Cluster{{Name: "c"}}, Policy: spec.Policy{Waive: []spec.Waiver{{Reason: "x"}}}}
	plain, err := json.Marshal(file)
	if err != nil {
		t.Fatal(err)
	}
	file.Waive[0].Reason += strings.Repeat("x", size-len(plain))
	return file
}

func wantCarried[T any](t *testing.T, value T) {
	t.Helper()
	var back T
	codec := converter.GetDefaultDataConverter()
	payloads, err := codec.ToPayloads(value)
	if err := cmp.Or(err, codec.FromPayloads(payloads, &back)); err != nil || payloads.Size() > 2<<20 || !reflect.DeepEqual(back, value) {
		t.Errorf("a %T of %d bytes does not get through Temporal: %v", value, payloads.Size(), err)
	}
}

func TestTheLargestFileFitsWithWhatGoesBesideIt(t *testing.T) {
	file := fileOfSize(t, packed.MaxPayload)
	wantCarried(t, file)
	wantCarried(t, UpgradeInput{Upgrade: file, Options: runs.Options{Earlier: []runs.Origin{{Cluster: "c", Pool: "apps"}}}})
	wantCarried(t, triggerState{Trigger: runs.Trigger{File: file}, Seen: []string{"nats 1"}})
}

func TestOneByteMoreIsRefused(t *testing.T) {
	// Two clusters, since a request for one's plan is a little longer than a file that has no other.
	other := spec.Cluster{Name: strings.Repeat("d", 200)}
	for extra, refused := range []bool{false, true} {
		file := fileOfSize(t, packed.MaxPayload+extra-packed.PlainSize(other)-len(","))
		file.Policy, file.Clusters[0].Policy = spec.Policy{}, file.Policy
		file.Clusters = append(file.Clusters, other)
		if err := (UpgradeInput{Upgrade: file}).CheckRoom(nil); (err != nil) != refused {
			t.Errorf("%d bytes over: got %v", extra, err)
		}
	}
}

func TestRoomIsCountedForThePoolsThatARunCovers(t *testing.T) {
	input := UpgradeInput{Upgrade: fileOfSize(t, 800<<10)}
	pool := runs.PoolPlan{Policy: input.Policy}
	pool.Cluster = "c"
	if err := input.CheckRoom([]runs.PoolPlan{pool, pool}); err != nil {
		t.Errorf("two pools: %v", err)
	}
	if input.CheckRoom([]runs.PoolPlan{pool, pool, pool}) == nil {
		t.Error("three pools that the plan found are let through")
	}
	input.Clusters[0].Pools = []spec.PoolChoice{{Name: "a"}, {Name: "b"}, {Name: "c"}}
	input.Options.Pools = []string{"a"}
	if err := input.CheckRoom(nil); err != nil {
		t.Errorf("one pool of three: %v", err)
	}
}
