package spec

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	yamlv3 "go.yaml.in/yaml/v3"
	batchv1 "k8s.io/api/batch/v1"
	"sigs.k8s.io/yaml"

	"github.com/poolroll/poolroll/internal/rules/flaw"
	"github.com/poolroll/poolroll/internal/text"
)

// Hooks are the Jobs that run, one after another, before and after a cluster or a stage.
type Hooks struct {
	Before []Hook `json:"before,omitempty" yaml:"before"`
	After  []Hook `json:"after,omitempty" yaml:"after"`
}

// Hook is a Kubernetes Job of the user's own.
type Hook struct {
	Name string `json:"name" yaml:"name"`
	// Manifest is the Job, as YAML or JSON. The commands fill it in from File, a path from the upgrade file's folder.
	Manifest string `json:"manifest,omitempty" yaml:"manifest"`
	File     string `json:"file,omitempty" yaml:"file"`
	// Cluster is where a stage's hook runs. It may be left out of a file with one cluster.
	Cluster string `json:"cluster,omitempty" yaml:"cluster"`
	// Timeout is how long the Job may take. Zero is DefaultHookTimeout.
	Timeout Duration `json:"timeout,omitzero" yaml:"timeout"`
}

// maxManifestSize keeps a file with hooks small enough for Temporal.
const maxManifestSize = 64 << 10

// ReadManifest returns a file's one YAML document as plain text.
func ReadManifest(file io.Reader) (string, error) {
	data, err := io.ReadAll(io.LimitReader(file, maxManifestSize+1))
	if err != nil {
		return "", err
	}
	if len(data) > maxManifestSize {
		return "", fmt.Errorf("it is larger than %d KiB; move its scripts to a ConfigMap", maxManifestSize>>10)
	}
	var documents []*yamlv3.Node
	for decoder := yamlv3.NewDecoder(strings.NewReader(string(data))); ; {
		var document yamlv3.Node
		err := decoder.Decode(&document)
		if errors.Is(err, io.EOF) {
			break
		}
		if err != nil {
			return "", err
		}
		if document.Content[0].Tag != "!!null" {
			documents = append(documents, &document)
		}
	}
	if len(documents) != 1 {
		return "", fmt.Errorf("it has %s; give exactly one Job, and apply whatever else that needs yourself", text.Plural(len(documents), "document"))
	}
	plain, err := yamlv3.Marshal(documents[0])
	return string(plain), err
}

// JobOf reads a hook's manifest.
func JobOf(manifest string) (*batchv1.Job, error) {
	plain, err := ReadManifest(strings.NewReader(manifest))
	if err != nil {
		return nil, err
	}
	var job batchv1.Job
	// Another kind of object is better told so than told of its first strange key.
	if err := yaml.Unmarshal([]byte(plain), &job.TypeMeta); err != nil || job.Kind != "Job" || job.APIVersion != "batch/v1" {
		return nil, errors.New("it is not a Job; it needs \"apiVersion: batch/v1\" and \"kind: Job\"")
	}
	if err := yaml.UnmarshalStrict([]byte(plain), &job); err != nil {
		_, cause, _ := strings.Cut(err.Error(), "json: ")
		return nil, fmt.Errorf("it is not a valid Job: %s", cmp.Or(cause, err.Error()))
	}
	if len(job.Spec.Template.Spec.Containers) == 0 {
		return nil, errors.New("its Job has no container under spec.template.spec.containers")
	}
	return &job, nil
}

// EachHook yields every hook of a file, for the caller to change in place.
func EachHook(u Upgrade, visit func(*Hook) error) error {
	all := []*Hooks{&u.Hooks}
	for i := range u.Clusters {
		all = append(all, &u.Clusters[i].Hooks)
	}
	for _, stage := range u.Stages {
		all = append(all, cmp.Or(stage.Hooks, &Hooks{}))
	}
	for _, hooks := range all {
		for _, list := range [][]Hook{hooks.Before, hooks.After} {
			for i := range list {
				if err := visit(&list[i]); err != nil {
					return err
				}
			}
		}
	}
	return nil
}

// check takes the hooks that run before these in the same place, and a check of where each runs.
func (h Hooks) check(shared Hooks, checkPlace func(Hook) *flaw.Flaw) *flaw.Flaw {
	checkList := func(key string, hooks, earlier []Hook) *flaw.Flaw {
		names := map[string]bool{}
		for _, hook := range earlier {
			names[hook.Name] = true
		}
		for i, hook := range hooks {
			if found := cmp.Or(checkName("hook", hook.Name, names), hook.check(), checkPlace(hook)); found != nil {
				return found.Under("hooks", key, strconv.Itoa(i))
			}
		}
		return nil
	}
	return cmp.Or(checkList("before", h.Before, shared.Before), checkList("after", h.After, shared.After))
}

func (h Hook) check() *flaw.Flaw {
	switch {
	case (h.Manifest == "") == (h.File == ""):
		return flaw.At("name", "hook %s needs exactly one of file and manifest", text.Quote(h.Name))
	case h.Timeout < 0 || h.Timeout > longestStep:
		return flaw.At("timeout", "%s is outside a hook's range; write up to %s, or leave it out for %s", h.Timeout, longestStep, DefaultHookTimeout)
	case h.File != "":
		return nil
	}
	if _, err := JobOf(h.Manifest); err != nil {
		return flaw.At("manifest", "%v", err)
	}
	return nil
}

func checkClusterHook(hook Hook) *flaw.Flaw {
	if hook.Cluster != "" {
		return flaw.At("cluster", "only a stage's hook names its cluster; this one runs in the cluster that it is for")
	}
	return nil
}

func (u Upgrade) checkStageHook(hook Hook) *flaw.Flaw {
	switch {
	case hook.Cluster == "" && len(u.Clusters) > 1:
		return flaw.At("name", "a stage's hook runs once, so say where with \"cluster: NAME\"")
	case hook.Cluster != "" && !slices.ContainsFunc(u.Clusters, func(c Cluster) bool { return c.Name == hook.Cluster }):
		return flaw.At("cluster", "the file has no cluster %s", text.Quote(hook.Cluster))
	}
	return nil
}
