package e2e

import (
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/poolroll/poolroll/fleet"
	"github.com/poolroll/poolroll/internal/testkit/audit"
)

// mixTimeout bounds a drain and a boot. Either needs a few seconds when all is well.
const mixTimeout = 30 * time.Second

// An ending is what became of a seed, in the summary's words.
type ending string

const (
	finished        ending = "clean plan, good image: finished"
	unfinished      ending = "clean plan, good image: did not finish"
	stopped         ending = "clean plan, bad image: stopped"
	notStopped      ending = "clean plan, bad image: ended with 0"
	failedAfterward ending = "clean plan, bad image: ended before any pod had failed"
	blockedInVain   ending = "blocked, and with waivers finished unhurt"
	blockedFromHarm ending = "blocked, and with waivers finished at a loss"
	blockedFromHalt ending = "blocked, and with waivers did not finish"
	notJudged       ending = "could not be run"
)

// mixOutcome is what the summary needs of a seed.
type mixOutcome struct {
	ending ending
	// blockers are the codes that blocked its plan.
	blockers []fleet.Code
	breaches []string
}

// mixRoll plans and rolls one mix, and judges the result.
type mixRoll struct {
	*mixStage
	outcome  *mixOutcome
	findings []fleet.Finding
	// stories tell each run, for a seed that fails.
	stories []string
}

// A mixRun is one upgrade command.
type mixRun struct {
	result
	record audit.Record
}

func rollMix(w *world, m mix, outcome *mixOutcome) {
	w.t.Log(m)
	r := &mixRoll{mixStage: newMixStage(w, m), outcome: outcome}
	placement := r.placement()
	r.findings = planOf(r.t, r.quietly().run("plan", "-o", "json", "-f", r.upgradeFile(func(*fleet.Upgrade) {}))).Findings
	blockers := slices.DeleteFunc(slices.Clone(r.findings), func(f fleet.Finding) bool { return f.Severity != fleet.Blocker })
	switch {
	case len(blockers) > 0:
		r.rollWaived(blockers)
	case m.flaw != "":
		r.rollOntoBadImage()
	default:
		r.rollOntoGoodImage()
	}
	r.t.Log(outcome.ending)
	if r.t.Failed() || outcome.ending == blockedInVain {
		r.t.Logf("the pods began on:\n  %s\n%s", placement, strings.Join(r.stories, "\n"))
	}
}

func (r *mixRoll) quietly() installation {
	in := r.installation
	in.quiet = true
	return in
}

func (r *mixRoll) upgradeFile(change func(*fleet.Upgrade)) string {
	return r.tenantFile(r.cluster(), r.name(), func(file *fleet.Upgrade) {
		file.Defaults = fleet.Overrides{
			Strategy: r.strategy, MaxSurge: &fleet.Amount{Value: r.surge}, MaxUnavailable: &fleet.Amount{Value: r.unavailable},
			DrainTimeout: lasting(mixTimeout), ProvisionTimeout: lasting(mixTimeout), SecondReplica: &r.secondReplica,
		}
		if r.strategy == fleet.Direct {
			acceptFailsOpen(file)
		}
	}, change)
}

func (r *mixRoll) runUpgrade(file string, flags ...string) mixRun {
	recorder, err := audit.Start(r.t.Context(), r.kube)
	check(r.t, err)
	run := mixRun{result: r.run(append([]string{"upgrade", "-f", file}, flags...)...)}
	if run.status != 0 {
		r.awaitRest()
	}
	run.record, err = recorder.Stop(r.t.Context())
	check(r.t, err)
	r.stories = append(r.stories, fmt.Sprintf("run %d, which ended with %d:\n  %s", len(r.stories)+1, run.status, strings.Join(r.story(run.record), "\n  ")))
	return run
}

func (r *mixRoll) breach(format string, args ...any) {
	r.t.Helper()
	breach := fmt.Sprintf(format, args...)
	r.outcome.breaches = append(r.outcome.breaches, breach)
	r.t.Errorf("seed %d: %s", r.seed, breach)
}

func (r *mixRoll) expectation(run mixRun) audit.Expect {
	expect := audit.Expect{
		Size: r.mix.nodes, MaxSurge: r.surge, MaxUnavailable: r.unavailable, Version: when(run.status == 0, newVersion), Nodes: r.owns,
		Doubled: r.getsSecondReplica, Foretold: r.foretold,
	}
	if r.flavour != dynamicNodePool {
		return expect
	}
	// An earlier run, or the start of the workloads, may have had Karpenter change the size.
	expect.Size = chronicle{run.record}.sizeAtFirst(r.owns)
	return nodePool{r.world, r.cluster(), r.name()}.withKarpentersOwn(expect, chronicle{run.record})
}

func (m mix) getsSecondReplica(pod *corev1.Pod) bool {
	return m.secondReplica && slices.ContainsFunc(m.apps, func(app mixApp) bool {
		return app.name == pod.Labels["app"] && app.controller == byDeployment && app.replicas == 1
	})
}

// foretold reports whether one of the plan's warnings says that a workload will be down.
func (r *mixRoll) foretold(workload audit.Workload) bool {
	return slices.ContainsFunc(r.findings, func(f fleet.Finding) bool {
		saysDown := f.Code == fleet.CodeLoneReplica || f.Code == fleet.CodeNoBudget && r.strategy == fleet.Native
		return saysDown && f.Object.Namespace == workload.Namespace && f.Object.Name == workload.Name
	})
}

func (r *mixRoll) violations(run mixRun, expect audit.Expect) []audit.Violation {
	raced := r.evictedAsASiblingFailed(run.record)
	return slices.DeleteFunc(run.record.Check(expect), func(v audit.Violation) bool {
		if slices.ContainsFunc(raced, func(pod string) bool { return strings.HasSuffix(v.Detail, " once "+pod+" left") }) {
			return true
		}
		if v.Promise == audit.Well && (r.notedAsCrowdedOut(run, v) || r.lostToAFailedUpdate(run, v)) {
			return true
		}
		// A cloud's own roll does not make these two promises, and keeps its own cordons if it fails.
		cloudsCordon := v.Detail == "left with cordon" || v.Detail == "left with label "+corev1.LabelNodeExcludeBalancers+"=true"
		return r.strategy == fleet.Native && (v.Promise == audit.Unharmed || v.Promise == audit.Bounded || run.status != 0 && cloudsCordon)
	})
}

// notedAsCrowdedOut reports whether an expendable workload ends short, and the result says so.
func (r *mixRoll) notedAsCrowdedOut(run mixRun, v audit.Violation) bool {
	expendable := slices.ContainsFunc(r.apps, func(app mixApp) bool {
		return app.priority == lowPriority && strings.HasSuffix(v.Object, "/"+app.name)
	})
	return expendable && strings.HasPrefix(v.Detail, "ends with ") && strings.Contains(run.stdout, v.Object+" is left with ")
}

// lostToAFailedUpdate reports whether EKS took a workload's last pod as it scaled back, which the plan warns of.
func (r *mixRoll) lostToAFailedUpdate(run mixRun, v audit.Violation) bool {
	warned := slices.ContainsFunc(r.findings, func(f fleet.Finding) bool {
		return f.Code == fleet.CodeNativeRoll && strings.Contains(f.Message, "against a budget")
	})
	return warned && strings.HasPrefix(v.Detail, "none Ready ") && strings.Contains(run.stdout, "PodEvictionFailure")
}

// evictedAsASiblingFailed names the victim's pods whose eviction was under way when
// another lost its readiness. Neither poolroll nor the pods' budget could have known.
func (r *mixRoll) evictedAsASiblingFailed(record audit.Record) (names []string) {
	wasReady := map[types.UID]bool{}
	var failed time.Time
	for _, change := range record.Changes {
		pod, isPod := change.Object.(*corev1.Pod)
		if r.flaw != failsLater || !isPod || pod.Namespace != r.name() || pod.Labels["app"] != r.victim {
			continue
		}
		for _, c := range pod.Status.Conditions {
			if c.Type == corev1.PodReady && c.Status == corev1.ConditionFalse && wasReady[pod.UID] && pod.DeletionTimestamp == nil {
				failed = c.LastTransitionTime.Time
			}
			// Both times are cut to the second.
			if c.Type == corev1.DisruptionTarget && c.LastTransitionTime.Sub(failed).Abs() <= time.Second {
				names = append(names, pod.Name)
			}
		}
		wasReady[pod.UID] = isReady(*pod)
	}
	return names
}

func (r *mixRoll) judge(which string, run mixRun, expect audit.Expect) {
	r.t.Helper()
	for _, violation := range r.violations(run, expect) {
		r.breach("%s%s", which, violation)
	}
}

// lastPool is the result of the latest run, which has no pool if blockers kept it from starting.
func (r *mixRoll) lastPool(run mixRun) fleet.PoolStatus {
	if run.status != 0 && run.status != 1 {
		return fleet.PoolStatus{Message: strings.TrimSpace(run.stderr)}
	}
	return r.quietly().status(r.name()).Pools[0]
}

// A drain that runs into its timeout fails the roll, so the exit status tells of that too.
func (r *mixRoll) rollOntoGoodImage() {
	run := r.runUpgrade(r.upgradeFile(func(*fleet.Upgrade) {}))
	r.outcome.ending = finished
	if run.status != 0 {
		r.outcome.ending = unfinished
		r.breach("a clean plan on a good image ended with %d: %s", run.status, r.lastPool(run).Message)
	}
	r.judge("", run, r.expectation(run))
}

func (r *mixRoll) rollOntoBadImage() {
	file := r.upgradeFile(func(file *fleet.Upgrade) {
		if r.forces {
			file.Defaults.OnDrainTimeout = fleet.OnTimeoutForce
		}
	})
	first := r.runUpgrade(file)
	expect, pool := r.expectation(first), r.lastPool(first)
	switch {
	case first.status == 0 && r.flaw == failsLater && !r.crashedBefore(first.record, pool.Ended):
		r.outcome.ending, expect.GivenUp = failedAfterward, ofApps(r.victim)
	case first.status == 0:
		r.outcome.ending = notStopped
		r.breach("promise 9: a bad image ended with 0")
	default:
		r.outcome.ending = stopped
		if !r.namesVictim(pool.Message) {
			r.breach("promise 9: the roll stopped, and did not name %s: %s", r.victim, pool.Message)
		}
	}
	r.judge("", first, expect)
	if first.status != 0 {
		r.rollAgain(file, first)
	}
}

func (r *mixRoll) namesVictim(message string) bool {
	return strings.Contains(message, r.name()+"/"+r.victim) || strings.Contains(message, string(mixDevice))
}

// crashedBefore reports whether one of the victim's pods had failed in time for a run to see it.
func (r *mixRoll) crashedBefore(record audit.Record, end time.Time) bool {
	// A container's times are cut to the second, and the pool is put in order after the last look at it.
	const margin = 3 * time.Second
	return slices.ContainsFunc(record.Changes, func(change audit.Change) bool {
		pod, isPod := change.Object.(*corev1.Pod)
		if !isPod || pod.Namespace != r.name() || pod.Labels["app"] != r.victim || !isCrashLooping(*pod) {
			return false
		}
		return pod.Status.ContainerStatuses[0].LastTerminationState.Terminated.FinishedAt.Add(margin).Before(end)
	})
}

func (r *mixRoll) rollAgain(file string, first mixRun) {
	if r.forgets {
		r.installation = newInstallation(r.t, r.Env...)
	}
	second := r.runUpgrade(file)
	if second.status != 1 && second.status != 3 {
		r.breach("promise 9: the second run on a bad image ended with %d", second.status)
	} else if said := second.stdout + second.stderr; !r.namesVictim(said) {
		r.breach("promise 9: the second run did not name %s: %s", r.victim, said)
	}
	expect := r.expectation(second)
	expect.Earlier = &first.record
	r.judge("in the second run, ", second, expect)
}

// rollWaived finds out whether the blockers were needed. They know nothing of the image, so it is made good.
func (r *mixRoll) rollWaived(blockers []fleet.Finding) {
	r.mendImage()
	var atRisk []string
	for _, f := range blockers {
		r.t.Logf("blocker %s: %s %s: %s", f.Code, f.Object.Kind, f.Object.Name, f.Message)
		r.outcome.blockers = append(r.outcome.blockers, f.Code)
		atRisk = append(atRisk, strings.TrimSuffix(f.Object.Name, "-budget"))
	}
	slices.Sort(r.outcome.blockers)
	r.outcome.blockers = slices.Compact(r.outcome.blockers)

	run := r.runUpgrade(r.upgradeFile(func(file *fleet.Upgrade) { file.Waive = waiversFor(blockers) }))
	expect := r.expectation(run)
	switch {
	case run.status == 1:
		r.outcome.ending = blockedFromHalt
		message := r.lastPool(run).Message
		if !slices.ContainsFunc(atRisk, func(name string) bool { return strings.Contains(message, r.name()+"/"+name) }) {
			r.breach("with waivers, the roll stopped for something that the plan had not named: %s", message)
		}
	case run.status != 0:
		r.breach("with every blocker waived, the upgrade ended with %d: %s", run.status, r.lastPool(run).Message)
	case len(r.violations(run, expect)) > 0 || slices.Contains(r.outcome.blockers, fleet.CodeLocalData):
		r.outcome.ending = blockedFromHarm
	default:
		r.outcome.ending = blockedInVain
	}
	// A waiver gives up only the workload that it names, or whose budget it names.
	expect.GivenUp = ofApps(atRisk...)
	r.judge("with waivers, ", run, expect)
}

func waiversFor(blockers []fleet.Finding) (waivers []fleet.Waiver) {
	for _, f := range blockers {
		waivers = append(waivers, fleet.Waiver{Code: f.Code, Object: strings.TrimPrefix(f.Object.Namespace+"/"+f.Object.Name, "/")})
	}
	return waivers
}
