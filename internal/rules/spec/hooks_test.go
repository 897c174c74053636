package spec_test

import (
	"strings"
	"testing"

	"github.com/poolroll/poolroll/internal/rules/spec"
)

func TestAMistakeInAHookOrAnAddOnIsNamed(t *testing.T) {
	const head = "apiVersion: poolroll/v1\nkind: Upgrade\nname: x\n"
	const east, west = "- name: east\n  eks: {region: r, cluster: east}\n", "- name: west\n  gke: {project: p, location: l, cluster: west}\n"
	const file = head + "target: {version: '1.36'}\nclusters:\n" + east
	const job = "{apiVersion: batch/v1, kind: Job, spec: {template: {spec: {containers: [{name: a, image: b}]}}}}"
	hook := func(keys string) string { return file + "hooks: {before: [{name: a, " + keys + "}]}\n" }
	for text, want := range map[string]string{
		hook("manifest: '" + job + "'"):                                                         "",
		hook("timeout: 1m"):                                                                     "exactly one of file and manifest",
		hook("manifest: '{apiVersion: v1, kind: Pod}'"):                                         "it is not a Job",
		hook(`manifest: "` + job + `\n---\n` + job + `"`):                                       "it has 2 documents",
		hook(`manifest: "---\n` + job + `\n---\n"`):                                             "",
		hook("manifest: '" + strings.Replace(job, "image", "imag", 1) + "'"):                    `unknown field "imag"`,
		hook("file: a.yaml, timeout: 2d"):                                                       "outside a hook's range",
		hook("file: a.yaml, cluster: east"):                                                     "only a stage's hook names its cluster",
		file + west + "stages: [{name: s, hooks: {after: [{name: a, file: b}]}}]":               `say where with "cluster: NAME"`,
		file + "  hooks: {before: [{name: a, file: b}]}\nhooks: {before: [{name: a, file: c}]}": "already a hook named",
		file + "  addOns: [{name: coredns, skip: true}]\n":                                      "only with the control plane",
		file + west + "  addOns: [{name: coredns, skip: true}]\n":                               "only EKS",
		file + "addOns: [{name: coredns}]\n":                                                    "exactly one of version",
		file + "addOns: [{name: coredns, version: latest}]\n":                                   "not an add-on's version",
		head + "upgradeControlPlane: true\ntarget: {image: latest}\nclusters:\n" + east:         "needs a version",
	} {
		_, err := spec.Parse("fleet.yaml", strings.NewReader(text))
		if want == "" && err != nil || want != "" && (err == nil || !strings.Contains(err.Error(), want)) {
			t.Errorf("%s\ngot %v, want %q", text, err, want)
		}
	}
}
