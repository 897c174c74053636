// These rules run inside workflows, so a different answer can break a replay. See "Changing a workflow" in docs/crashes.md.

package spec

import (
	"cmp"
	"slices"
	"strings"
	"time"
)

// DefaultHookTimeout is how long a hook's Job may take, if the file does not say.
const DefaultHookTimeout = Duration(30 * time.Minute)

// HookTimeout is how long a hook's Job may take.
func HookTimeout(hook Hook) Duration { return cmp.Or(hook.Timeout, DefaultHookTimeout) }

// HooksFor returns the file's hooks for a cluster, and then its own.
func HooksFor(u Upgrade, cluster Cluster) Hooks {
	return Hooks{Before: slices.Concat(u.Hooks.Before, cluster.Hooks.Before), After: slices.Concat(u.Hooks.After, cluster.Hooks.After)}
}

// HooksOf returns a stage's hooks.
func HooksOf(stage Stage) Hooks {
	if stage.Hooks == nil {
		return Hooks{}
	}
	return *stage.Hooks
}

// AllowsControlPlane reports whether a trigger may raise a control plane to the minor of this version.
func AllowsControlPlane(on TriggerRules, version string) bool {
	return slices.ContainsFunc(on.Allow.Versions, func(allowed string) bool {
		allowed = strings.TrimPrefix(allowed, "v")
		return VersionAdmits(allowed, version) || VersionAdmits(version, allowed)
	})
}

// StageHooksIn returns the stages' hooks that run in a cluster.
func StageHooksIn(file Upgrade, cluster string) (hooks []Hook) {
	for _, stage := range file.Stages {
		for _, hook := range slices.Concat(HooksOf(stage).Before, HooksOf(stage).After) {
			if cmp.Or(hook.Cluster, cluster) == cluster {
				hooks = append(hooks, hook)
			}
		}
	}
	return hooks
}
