package spec_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/poolroll/poolroll/internal/rules/spec"
)

func fileWaiving(waiver string) string {
	return `{apiVersion: poolroll/v1, kind: Upgrade, name: n, target: {version: 1.30}, ` +
		`clusters: [{name: c, eks: {region: us-east-1, cluster: c}}], waive: [` + waiver + `]}`
}

func TestWhichObjectsAWaiverAccepts(t *testing.T) {
	var (
		engine  = spec.Object{Kind: "Engine", Namespace: "disks", Name: "engine-a"}
		sibling = spec.Object{Kind: "Engine", Namespace: "disks", Name: "engine-ab"}
		manager = spec.Object{Kind: "Deployment", Namespace: "disks", Name: "manager"}
		foreign = spec.Object{Kind: "Engine", Namespace: "disks-test", Name: "engine-a"}
		pool    = spec.PoolObject("disks")
	)
	for _, c := range []struct {
		waiver spec.Waiver
		want   []spec.Object
	}{
		{spec.Waiver{Object: "disks/engine-a"}, []spec.Object{engine}},
		{spec.Waiver{Object: "disks"}, []spec.Object{pool}},
		{spec.Waiver{Namespace: "disks"}, []spec.Object{engine, sibling, manager}},
		{spec.Waiver{OwnerKind: "Engine"}, []spec.Object{engine, sibling, foreign}},
		{spec.Waiver{Namespace: "disks", OwnerKind: "engine"}, []spec.Object{engine, sibling}},
		// No file can have these two, but a program can make them.
		{spec.Waiver{Object: "disks/engine-a", Namespace: "disks", OwnerKind: "Engine"}, []spec.Object{engine}},
		{spec.Waiver{}, nil},
	} {
		c.waiver.Code = spec.CodeLocalData
		for _, object := range []spec.Object{engine, sibling, manager, foreign, pool} {
			if got := spec.Waived([]spec.Waiver{c.waiver}, spec.CodeLocalData, object); got != slices.Contains(c.want, object) {
				t.Errorf("%+v accepts %s: %t", c.waiver, object, got)
			}
			if got := spec.IndexWaivers([]spec.Waiver{c.waiver}).Waived(spec.CodeLocalData, object); got != slices.Contains(c.want, object) {
				t.Errorf("in an index, %+v accepts %s: %t", c.waiver, object, got)
			}
			if spec.Waived([]spec.Waiver{c.waiver}, spec.CodeBarePod, object) {
				t.Errorf("%+v accepts another code for %s", c.waiver, object)
			}
		}
	}
}

func TestAPrintedWaiverCanBePastedIntoTheFile(t *testing.T) {
	for _, want := range []spec.Waiver{
		{Object: "disks/engine-a"}, {Namespace: "disks"}, {OwnerKind: "Engine"}, {Namespace: "disks", OwnerKind: "Pod"},
		{Namespace: "null"}, {Namespace: "007"}, {Namespace: "true"}, {Namespace: "1e3"},
	} {
		want.Code = spec.CodeLocalData
		file, err := spec.Parse("f", strings.NewReader(fileWaiving(spec.WaiverYAML(want))))
		if err != nil || file.Waive[0] != want {
			t.Errorf("%s is read as %+v: %v", spec.WaiverYAML(want), file.Waive, err)
		}
	}
}

func TestParseRefusesAWaiverOfUnclearReach(t *testing.T) {
	for scope, want := range map[string]string{
		`reason: all of it`:               `waive[0].object: missing`,
		`object: a/b, namespace: a`:       `waive[0].object: it cannot go with namespace or ownerKind`,
		`object: a/b, ownerKind: Job`:     `waive[0].object: it cannot go with namespace or ownerKind`,
		`object: "a/*"`:                   `waive[0].object: "a/*" does not name one object`,
		`namespace: "*"`:                  `waive[0].namespace: "*" is not the name of a namespace`,
		`namespace: a/b`:                  `waive[0].namespace: "a/b" is not the name of a namespace`,
		`ownerKind: apps/v1.StatefulSet`:  `waive[0].ownerKind: "apps/v1.StatefulSet" is not a kind`,
		`namespace: "", ownerKind: Job`:   `waive[0].namespace: it is empty`,
		`namespace: a, ownerKind: `:       `waive[0].ownerKind: it is empty`,
		`namespace: a, owner_kind: Agent`: `waive[0]: unknown key "owner_kind"; did you mean "ownerKind"?`,
	} {
		wantRefusal(t, fileWaiving("{code: local-data, "+scope+"}"), "f:1: "+want)
	}
	wantRefusal(t, fileWaiving("{code: target-refused, ownerKind: Pool}"), "f:1: waive[0].code: target-refused cannot be waived")
}
