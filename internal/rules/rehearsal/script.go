package rehearsal

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/poolroll/poolroll/internal/lists"
	"github.com/poolroll/poolroll/internal/rules/runs"
	"github.com/poolroll/poolroll/internal/rules/spec"
)

// Format is that of a saved Script and its copies.
const Format = 1

const stageLabel = "stage"

// Script is all that a rehearsal needs beside its copies. It is built from the plan and not from the user's
// file, so it has no cluster's address, context, check or hook that the rehearsed run could follow.
type Script struct {
	Format int       `json:"format"`
	Taken  time.Time `json:"taken"`
	// File is at real speed, and its clusters are nowhere.
	File spec.Upgrade `json:"file"`
	// Sandbox has a cluster for each of File's, in order.
	Sandbox []SandboxCluster `json:"sandbox"`
	Pools   []ScriptedPool   `json:"pools"`
	// Blockers are the plan's, each as its code and object.
	Blockers []string `json:"blockers,omitempty"`
	// FirmBlockers are those of them that --ignore-blockers does not lift.
	FirmBlockers []string `json:"firmBlockers,omitempty"`
	// SkipsBlocked is set if the pools that have them were left out.
	SkipsBlocked bool `json:"skipsBlocked,omitempty"`
	// Unrehearsed is the plan's estimate of what is not played.
	Unrehearsed spec.Duration `json:"unrehearsed,omitzero"`
	NotCopied   []string      `json:"notCopied"`
}

// ScriptedPool has the real versions, where the sandbox has its own.
type ScriptedPool struct {
	Cluster string `json:"cluster"`
	Name    string `json:"name"`
	From    string `json:"from"`
	To      string `json:"to"`
}

// alwaysMissing holds for every rehearsal.
var alwaysMissing = []string{
	"No container runs, so the rehearsal cannot tell whether the workloads run on the new version or image.",
	"The cloud is emulated, so it has no quota or stockout, and volumes move at once and without limit.",
	"No autoscaler adds pods, or adds nodes to the pools that are not rolling.",
}

// NewScript returns a copy for each reading. Those are of the clusters that have pools to roll.
func NewScript(file spec.Upgrade, options runs.Options, plan runs.Plan, readings []Reading, now time.Time) (Script, []Copy) {
	s := Script{
		Format: Format, Taken: now, SkipsBlocked: options.SkipBlockedPools, NotCopied: slices.Clone(alwaysMissing),
		File: spec.Upgrade{APIVersion: spec.APIVersion, Kind: spec.KindUpgrade, Name: file.Name, FailureBudget: file.FailureBudget},
	}
	s.Blockers, s.FirmBlockers = describe(plan.Blockers(options)), describe(plan.Blockers(runs.Options{IgnoreBlockers: true}))
	s.Unrehearsed = unrehearsed(file, plan)
	s.noteUnplayed(options.Scope(file), plan)
	var copies []Copy
	staging := spec.StagingOf(file)
	for i, reading := range readings {
		copied, gaps := NewCopy(reading)
		copies = append(copies, copied)
		s.NotCopied = append(s.NotCopied, gaps...)
		s.Sandbox = append(s.Sandbox, newSandboxCluster(i+1, reading, copied))
		s.addCluster(reading, staging.Of(reading.Cluster))
	}
	for i, stage := range file.Stages {
		if slices.ContainsFunc(readings, func(r Reading) bool { return staging.Of(r.Cluster) == i }) {
			selector := stageLabel + "=" + strconv.Itoa(i)
			s.File.Stages = append(s.File.Stages, spec.Stage{Name: stage.Name, Selector: selector, Wait: stage.Wait, FailureBudget: stage.FailureBudget})
		}
	}
	return s, copies
}

func describe(blockers []runs.Finding) (described []string) {
	for _, blocker := range blockers {
		described = append(described, fmt.Sprintf("%s in %s [%s]", blocker.Object, blocker.Cluster, blocker.Code))
	}
	return described
}

// IgnoreBlockers is the flag of that name, for a script that was saved without it. Pools that were skipped are not in the copy.
func (s *Script) IgnoreBlockers() {
	if !s.SkipsBlocked {
		s.Blockers = s.FirmBlockers
	}
}

// unrehearsed is each stage's slowest control plane, and the waits between stages that no two rehearsed ones stand around.
func unrehearsed(file spec.Upgrade, plan runs.Plan) (total spec.Duration) {
	var waits, played, owed, owedByPlayed spec.Duration
	for _, stage := range file.AllStages() {
		pools := lists.Filter(plan.Pools, func(pool runs.PoolPlan) bool { return pool.Stage == stage.Name && !pool.UpToDate })
		var planes spec.Duration
		for _, pool := range pools {
			if pool.ControlPlane {
				planes = max(planes, pool.Estimate)
			}
		}
		total += planes
		if len(pools) > 0 {
			waits, owed = waits+owed, stage.Wait
		}
		if slices.ContainsFunc(pools, replacesNodes) {
			played, owedByPlayed = played+owedByPlayed, stage.Wait
		}
	}
	return total + waits - played
}

func (s *Script) addCluster(reading Reading, stage int) {
	cluster := spec.Cluster{Name: reading.Cluster.Name, Labels: map[string]string{stageLabel: strconv.Itoa(stage)}}
	for _, p := range reading.Pools {
		cluster.Pools = append(cluster.Pools, p.choice())
		s.Pools = append(s.Pools, ScriptedPool{Cluster: cluster.Name, Name: p.Plan.Name, From: p.Plan.From.String(), To: p.Plan.To.String()})
	}
	s.File.Clusters = append(s.File.Clusters, cluster)
}

func (p PoolReading) choice() spec.PoolChoice {
	settings := p.Plan.Settings
	choice := spec.PoolChoice{Name: p.Plan.Name, Overrides: spec.Overrides{
		Strategy: settings.Strategy, MaxSurge: &settings.MaxSurge, MaxUnavailable: &settings.MaxUnavailable,
		DrainTimeout: &settings.DrainTimeout, Soak: &settings.Soak, ProvisionTimeout: &settings.ProvisionTimeout,
		OnDrainTimeout: settings.OnDrainTimeout, MaxQuarantined: &settings.MaxQuarantined, BarePods: settings.BarePods,
		SecondReplica: &settings.SecondReplica, LoadBalancerDelay: &settings.LoadBalancerDelay, EvictEarly: &settings.EvictEarly,
	}}
	if p.goesByAge() {
		choice.MaxNodeAge = new(spec.Duration(outdatedAge))
	} else {
		choice.Target.Version = spec.VersionControlPlane
	}
	for _, waiver := range p.Plan.Policy.Waive {
		waiver.Reason = ""
		choice.Waive = append(choice.Waive, waiver)
	}
	return choice
}

// noteUnplayed names the parts of the upgrade that a rehearsal leaves out.
func (s *Script) noteUnplayed(file spec.Upgrade, plan runs.Plan) {
	unplayed := gaps{}
	for _, pool := range lists.Filter(plan.Pools, func(pool runs.PoolPlan) bool { return !pool.UpToDate }) {
		if pool.ControlPlane {
			unplayed.add("These control planes are not upgraded, and the time has the plan's estimate for them: %s.", pool.Cluster)
		}
		if len(pool.Via) > 0 {
			unplayed.add("These pools are rolled once, where the upgrade would roll them on the way too: %s.", pool.String())
		}
		if pool.Settings.HoldBetweenShifts {
			unplayed.add("The pause between the shifts of these pools is left out: %s.", pool.String())
		}
		for _, check := range pool.Policy.Checks {
			unplayed.add("These health checks are taken to pass at once: %s.", check.Name)
		}
	}
	for _, hook := range plan.Hooks {
		unplayed.add("These hooks are not run, and take no time: %s.", hook.Name)
	}
	for _, stage := range file.Stages {
		if stage.Approval {
			unplayed.add("The wait for the approval of these stages is left out: %s.", stage.Name)
		}
	}
	for _, cluster := range file.Clusters {
		if len(file.CalendarFor(cluster)) > 0 {
			unplayed.add("The wait for the maintenance windows of these clusters is left out: %s.", cluster.Name)
		}
	}
	s.NotCopied = append(s.NotCopied, unplayed.sentences("")...)
}

// Check refuses a saved script whose parts do not fit together.
func (s Script) Check() error {
	if s.Format != Format {
		return fmt.Errorf("it has format %d, and this poolroll reads format %d; save it again with this one", s.Format, Format)
	}
	errDamaged := errors.New("its clusters and pools do not match; save it again")
	if len(s.Sandbox) != len(s.File.Clusters) {
		return errDamaged
	}
	var pools [][2]string
	for i, cluster := range s.File.Clusters {
		if name := sandboxName(i + 1); s.Sandbox[i].Name != name || s.Sandbox[i].Copy != name+".json" {
			return errDamaged
		}
		for _, pool := range cluster.Pools {
			pools = append(pools, [2]string{cluster.Name, pool.Name})
		}
	}
	if !slices.EqualFunc(pools, s.Pools, func(a [2]string, b ScriptedPool) bool { return a == [2]string{b.Cluster, b.Name} }) {
		return errDamaged
	}
	return Size{Clusters: len(s.Sandbox)}.Check()
}

// CheckSettings refuses what an upgrade would, once flags have been laid over a saved script.
func (s Script) CheckSettings() error {
	if len(s.File.Clusters) == 0 {
		return nil
	}
	var anywhere []spec.Location
	for _, cluster := range s.Sandbox {
		anywhere = append(anywhere, spec.Location{EKS: spec.EKS{Region: "us-east-1", Cluster: cluster.Name}})
	}
	return Tempo{Speed: Speed{Idle: 1, Draining: 1}}.UpgradeFile(s, anywhere).Validate()
}
