package workflows

import (
	"cmp"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"reflect"
	"strings"
	"testing"

	"go.temporal.io/sdk/converter"

	"github.com/poolroll/poolroll/internal/packed"
	"github.com/poolroll/poolroll/internal/rules/drains"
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

func TestManyWaiversLeaveRoomToStartAWindowOfNodes(t *testing.T) {
	pool := runs.PoolPlan{Size: 1000, Surge: 20}
	pool.Cluster = "c"
	for i := range 10_000 {
		pool.Policy.Waive = append(pool.Policy.Waive, spec.Waiver{Code: spec.CodeLocalData, Object: fmt.Sprint("shop/cache-", i), Reason: rand.Text()})
	}
	rules := drains.NewRules(pool.Settings, pool.Policy)
	wantCarried(t, rules)
	if size := pool.Surge * packed.PlainSize(rules); size > taskLimit || !spec.Waived(rules.Waive, spec.CodeLocalData, spec.Object{Namespace: "shop", Name: "cache-7"}) {
		t.Errorf("%d nodes take %d bytes, or have lost a waiver", pool.Surge, size)
	}

	input := UpgradeInput{Upgrade: spec.Upgrade{Policy: pool.Policy, Clusters: []spec.Cluster{{Name: "c"}}}}
	if err := input.CheckRoom([]runs.PoolPlan{pool}); err != nil {
		t.Error(err)
	}
	pool.Surge = 1000
	if err := input.CheckRoom([]runs.PoolPlan{pool}); err == nil || !strings.Contains(err.Error(), "lower maxSurge") {
		t.Errorf("got %v", err)
	}
}
