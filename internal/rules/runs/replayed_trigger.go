// These rules run inside workflows, so a different answer can break a replay. See "Changing a workflow" in docs/crashes.md.

package runs

import (
	"cmp"
	"fmt"
	"hash/crc32"
	"path"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/util/version"

	"github.com/poolroll/poolroll/internal/lists"
	"github.com/poolroll/poolroll/internal/rules/spec"
)

// Status is the trigger's status before any event.
func (t Trigger) Status() TriggerStatus {
	return TriggerStatus{Name: t.File.Name, Clusters: len(t.File.Clusters), Target: t.Upgrade().Target, On: t.File.On}
}

// Upgrade returns the file with the target that has been picked. A cluster or
// pool with a target of its own keeps that.
func (t Trigger) Upgrade() spec.Upgrade {
	file := t.File
	file.Target = spec.Target{Version: cmp.Or(t.Picked.Version, file.Target.Version), Image: cmp.Or(t.Picked.Image, file.Target.Image)}
	return file
}

// Ignores says why an event is not for this trigger, if it is not.
func (t Trigger) Ignores(event spec.Event) string {
	on := t.File.On
	concerned := lists.Filter(t.File.Clusters, func(c spec.Cluster) bool { return spec.EventConcerns(event, c) })
	listed := lists.SetOf(on.Clusters)
	switch {
	case event.Source == spec.SourceSchedule:
	case on.Sources != nil && !slices.Contains(on.Sources, event.Source):
		return "on.sources leaves it out"
	case on.Kinds != nil && event.Kind != "" && !slices.Contains(on.Kinds, event.Kind):
		return "on.kinds leaves it out"
	case len(concerned) == 0:
		return "it is about no cluster of the file"
	case on.Clusters != nil && !slices.ContainsFunc(concerned, func(c spec.Cluster) bool { return listed[c.Name] }):
		return "on.clusters leaves it out"
	}
	return ""
}

// Pick returns the trigger after an event has asked for a target. Versions only
// rise, whatever order events come in. The part that the file does not allow by
// name is returned: it stands only if the file's target leads to it anyway.
func (t Trigger) Pick(asked spec.Target) (picked Trigger, unproven spec.Target) {
	unproven.Version = t.pickVersion(strings.TrimPrefix(asked.Version, "v"))
	unproven.Image = t.pickImage(asked.Image)
	return t, unproven
}

// pickVersion takes a version that the file allows, and returns one that it does not.
func (t *Trigger) pickVersion(asked string) (unproven string) {
	own := t.File.Target.Version
	admits := func(allowed string) bool { return spec.VersionAdmits(strings.TrimPrefix(allowed, "v"), asked) }
	switch {
	case isMovingVersion(own) && (asked == "" || asked == own):
		t.Picked.Version = ""
		t.Floor = ""
	case asked == "":
	case own != "" && admits(own) || slices.ContainsFunc(t.File.On.Allow.Versions, admits):
		t.raiseTo(asked)
	default:
		return asked
	}
	return ""
}

// pickImage is pickVersion for an image.
func (t *Trigger) pickImage(asked string) (unproven string) {
	own := t.File.Target.Image
	admits := func(pattern string) bool {
		matches, _ := path.Match(pattern, asked) // Validate has checked the pattern.
		return matches
	}
	switch {
	case asked == "" && own != spec.ImageLatest:
	case asked == "" || asked == own:
		t.Picked.Image = ""
	case slices.ContainsFunc(t.File.On.Allow.Images, admits):
		t.Picked.Image = asked
	default:
		return asked
	}
	return ""
}

// raiseTo picks a version, unless it is below the one that stands.
func (t *Trigger) raiseTo(asked string) {
	standing := cmp.Or(t.Floor, t.Upgrade().Target.Version)
	switch {
	case asked == spec.VersionLatestPatch:
		t.Picked.Version = asked
		t.Floor = standing
	case !newerVersion(standing, asked):
		t.Picked.Version = asked
		t.Floor = ""
	}
}

// isMovingVersion reports whether a target's version is a word, which means more as the cloud moves on.
func isMovingVersion(word string) bool {
	return word == spec.VersionControlPlane || word == spec.VersionLatestPatch
}

// newerVersion reports whether a is above b. A minor counts as its first patch,
// and a word as no version.
//
//workflowcheck:ignore Parsing uses a fixed regular expression.
func newerVersion(a, b string) bool {
	parse := func(text string) *version.Version {
		// GKE's build number is one more part.
		parsed, _ := version.ParseGeneric(strings.Replace(text, "-gke", "", 1))
		return parsed
	}
	first, second := parse(a), parse(b)
	return first != nil && second != nil && first.GreaterThan(second)
}

// Refusal says why a plan does not bear out the target that Pick left unproven.
func (p Plan) Refusal(unproven spec.Target) string {
	asked := spec.Release{Version: unproven.Version, Image: unproven.Image}
	if slices.ContainsFunc(p.Pools, func(pool PoolPlan) bool { return asked.Admits(pool.To) }) {
		return ""
	}
	return fmt.Sprintf("it asks for %s, which the stored file's target does not lead to; "+
		"add that under on.allow, or add the trigger again with that target", asked)
}

// Current reports whether a run would find nothing to do, and nothing to report.
func (p Plan) Current() bool {
	return len(p.Blockers(Options{})) == 0 && !slices.ContainsFunc(p.Pools, func(pool PoolPlan) bool { return !pool.UpToDate })
}

// Objection says why a plan should not run unless somebody asks for it: it would
// go again where the last run was stopped from going, or cannot show that it
// would not. A run that only met that blocker would be the last, and end the hold.
func (l LastRun) Objection(plan Plan) string {
	for _, pool := range plan.Pools {
		for _, given := range l.GivenUp {
			if given.ID == pool.ID() && !pool.UpToDate && (pool.To == spec.Release{} || given.To.Admits(pool.To)) {
				return fmt.Sprintf("the last run did not leave %s at %s, so that takes poolroll upgrade or a new NATS message",
					pool.PoolRef, cmp.Or(pool.To, given.To))
			}
		}
	}
	for _, cluster := range plan.Unreached() {
		if slices.ContainsFunc(l.GivenUp, func(given Origin) bool { return given.Cluster == cluster }) {
			return "the last run gave up a target in cluster " + cluster + ", which cannot be reached"
		}
	}
	return ""
}

// Unreached are the clusters that could not be planned.
func (p Plan) Unreached() (clusters []string) {
	for _, finding := range p.Findings {
		if finding.Code == spec.CodeUnreachable {
			clusters = append(clusters, finding.Cluster)
		}
	}
	return clusters
}

// HeldBack returns a blocker for each pool that is to go to a release which is held.
func HeldBack(pools []PoolPlan, holds []Hold) (blockers []Finding) {
	byPool := lists.GroupBy(holds, func(hold Hold) string { return hold.PoolID })
	for _, pool := range pools {
		own := byPool[pool.ID()]
		i := slices.IndexFunc(own, func(hold Hold) bool { return hold.Release.Admits(pool.To) })
		if i < 0 || pool.UpToDate {
			continue
		}
		blockers = append(blockers, Finding{
			Code: spec.CodeRolledBack, Severity: Blocker, Cluster: pool.Cluster, Pool: pool.Name, Object: spec.PoolObject(pool.Name),
			Message: fmt.Sprintf("%s took it back from %s, so no trigger takes it there again", Title(own[i].Upgrade, true), pool.To),
			Fix:     "wait for a newer release, or run poolroll upgrade yourself",
		})
	}
	return blockers
}

// TriggerBlockers returns what stands against a trigger's run, beyond the plan's own blockers. Nobody looks on, so where it
// skips pools it does not go past a stage that was rolled back, or in which no pool could try the release.
func TriggerBlockers(file spec.Upgrade, plan Plan, holds []Hold) []Finding {
	blockers := append(HeldBack(plan.Pools, holds), RaisedByTrigger(file.On, plan.Pools)...)
	if !file.On.SkipBlockedPools {
		return blockers
	}
	staging := spec.StagingOf(file)
	stageOf := map[string]int{}
	for _, cluster := range file.Clusters {
		stageOf[cluster.Name] = staging.Of(cluster)
	}
	all := slices.Concat(blockers, plan.Findings)
	byCluster := lists.GroupBy(all, func(f Finding) string { return f.Cluster })
	tried := map[int]bool{}
	for _, pool := range plan.Pools {
		tried[stageOf[pool.Cluster]] = tried[stageOf[pool.Cluster]] || len(BlockersOf(pool.PoolRef, byCluster[pool.Cluster])) == 0
	}
	last := len(file.Stages)
	for _, f := range all {
		if stage := stageOf[f.Cluster]; f.Code == spec.CodeRolledBack || !tried[stage] {
			last = min(last, stage)
		}
	}
	for _, pool := range plan.Pools {
		if stageOf[pool.Cluster] > last && !pool.UpToDate {
			blockers = append(blockers, Finding{
				Code: spec.CodeStageBlocked, Severity: Blocker, Cluster: pool.Cluster, Pool: pool.Name, Object: spec.Object{Kind: "Stage", Name: file.Stages[last].Name},
				Message: "it comes first, and was rolled back or has no pool that can try the release", Fix: "mend that stage's blockers, or run poolroll upgrade yourself",
			})
		}
	}
	return blockers
}

// Standstill is what a plan's blockers mean for a trigger's run.
type Standstill struct {
	// Key is the same for as long as the same things block the same targets.
	Key string
	// Free counts the pools that have something to do and no blocker.
	Free int
	// OnlyHolds is set if every blocker is a rollback's hold, or follows from one.
	OnlyHolds bool
}

// StandstillOf takes a plan whose findings are all blockers.
//
//workflowcheck:ignore The checksum makes its table once.
func StandstillOf(plan Plan) Standstill {
	var facts []string
	standstill := Standstill{OnlyHolds: true}
	for _, f := range plan.Findings {
		facts = append(facts, strings.Join([]string{f.Cluster, f.Pool, string(f.Code), f.Object.String()}, " "))
		standstill.OnlyHolds = standstill.OnlyHolds && (f.Code == spec.CodeRolledBack || f.Code == spec.CodeStageBlocked)
	}
	byCluster := lists.GroupBy(plan.Findings, func(f Finding) string { return f.Cluster })
	for _, pool := range plan.Pools {
		switch {
		case len(BlockersOf(pool.PoolRef, byCluster[pool.Cluster])) > 0:
			facts = append(facts, pool.ID()+" "+pool.To.String())
		case !pool.UpToDate:
			standstill.Free++
		}
	}
	slices.Sort(facts)
	standstill.Key = strconv.FormatUint(uint64(crc32.ChecksumIEEE([]byte(strings.Join(facts, "\n")))), 36)
	return standstill
}
