package doctor

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/poolroll/poolroll/internal/probe"
	"github.com/poolroll/poolroll/internal/rules/nodepool"
	"github.com/poolroll/poolroll/internal/rules/runs"
	"github.com/poolroll/poolroll/internal/rules/spec"
	"github.com/poolroll/poolroll/internal/signin"
	"github.com/poolroll/poolroll/providers"
)

const parallelClusters = 8

// Examine asks whether a roll would be refused anything, and changes nothing.
// It fails only if it is interrupted, or with ErrNoPool.
func (d Doctor) Examine(ctx context.Context, file spec.Upgrade, options runs.Options) (Report, error) {
	file = options.Scope(file)
	exams := make([]*exam, len(file.Clusters))
	var running errgroup.Group
	running.SetLimit(parallelClusters)
	for i, cluster := range file.Clusters {
		exams[i] = d.newExam(file, cluster)
		running.Go(func() error {
			err := exams[i].survey(ctx, options)
			if err == nil {
				exams[i].test(ctx)
				exams[i].testStrategies(ctx)
			}
			return err
		})
	}
	if err := cmp.Or(running.Wait(), ctx.Err()); err != nil {
		return Report{}, err
	}
	if err := checkPoolNames(exams, options); err != nil {
		return Report{}, err
	}
	report := Report{Name: file.Name}
	var checks []spec.Check
	for _, e := range exams {
		report.Clusters = append(report.Clusters, e.report)
		checks = append(checks, e.checks()...)
	}
	var err error
	report.Checks, err = callChecks(ctx, checks)
	return report, err
}

// checkPoolNames refuses a name that led to no pool: a typo must not pass for good health.
func checkPoolNames(exams []*exam, options runs.Options) error {
	for _, name := range options.Pools {
		mayHave := func(e *exam) bool {
			return !e.listed || e.upgradesPlane && name == nodepool.ControlPlaneName || e.takesEveryNodePool() && e.nodePools.unread != nil || slices.ContainsFunc(e.subjects, func(s subject) bool { return s.pool == name || s.choice == name })
		}
		if !slices.ContainsFunc(exams, mayHave) {
			return fmt.Errorf("--pool %s: %w in the upgrade; poolroll plan lists its pools", name, ErrNoPool)
		}
	}
	return nil
}

// exam is the examination of one cluster.
type exam struct {
	Doctor
	file    spec.Upgrade
	cluster spec.Cluster
	report  ClusterReport

	// cloud is nil if there is nothing to ask it.
	cloud *cloud
	plane spec.ControlPlane
	// listed is set once groups, which leaves out the scratch ones, is known.
	listed        bool
	groups        []nodepool.Group
	leftovers     []Leftover
	subjects      []subject
	upgradesPlane bool
	// nodePools is nil until they have been asked for.
	nodePools *nodePools
}

// subject is a pool, and how it would be rolled.
type subject struct {
	// choice is the file's name for the pool.
	choice, pool string
	group        nodepool.Group
	settings     spec.Settings
	// karpenter is set for a NodePool. Its group has no name if it could not be listed.
	karpenter bool
}

func (d Doctor) newExam(file spec.Upgrade, cluster spec.Cluster) *exam {
	return &exam{Doctor: d, file: file, cluster: cluster, report: ClusterReport{Name: cluster.Name, Pools: []string{}}}
}

// survey signs in and finds the pools. It fails only with ErrNoPool.
func (e *exam) survey(ctx context.Context, options runs.Options) error {
	e.upgradesPlane = spec.UpgradesControlPlane(e.file, e.cluster) && options.Covers(nodepool.ControlPlaneName)
	e.signIn(ctx)
	if e.cloud != nil {
		e.listGroups(ctx)
	}
	choices := nodepool.Names(e.groups)
	if e.cluster.Pools != nil {
		choices = nil
		for _, choice := range e.cluster.Pools {
			choices = append(choices, choice.Name)
		}
	} else if !e.listed {
		choices = options.Pools
	} else if e.takesEveryNodePool() {
		choices = append(choices, e.nodePoolNames(ctx)...)
	}
	for _, choice := range choices {
		name := nodepool.ResolveName(e.groups, choice)
		if !options.Covers(choice, name) {
			continue
		}
		pool, err := nodepool.Find(e.groups, name)
		s := subject{choice: choice, pool: name, group: pool.Original, settings: e.file.SettingsFor(e.cluster, choice)}
		switch {
		case !e.listed:
			s.group.Name, s.karpenter = name, name != nodepool.WithoutPrefix(name)
		case err == nil:
		case slices.Contains(nodepool.Names(e.groups), name):
			return noPool(e.cluster.Name, err)
		default:
			if s, err = e.findNodePool(ctx, choice, err); err != nil {
				return noPool(e.cluster.Name, err)
			}
		}
		e.subjects = append(e.subjects, s)
		e.report.Pools = append(e.report.Pools, name)
	}
	return nil
}

// signIn also reads the cluster, since a credential can name its owner and still be rejected.
func (e *exam) signIn(ctx context.Context) {
	result := Result{Area: SignIn, Name: "the sign-in", Outcome: probe.Held}
	opened, err := ask(ctx, e.Doctor, func(ctx context.Context) (*cloud, error) { return e.openCloud(ctx, e.cluster.Location) })
	var nameless error
	if err == nil {
		e.report.Identity, nameless = ask(ctx, e.Doctor, opened.Identity)
		e.plane, err = ask(ctx, e.Doctor, opened.ControlPlane)
	}
	if err != nil && (opened == nil || nameless != nil || signin.Lapsed(err)) {
		result.Outcome, result.Reason = probe.Failed, err.Error()
		e.report.Identity = ""
		e.report.Results.add(result)
		return
	}
	e.report.Results.add(result)
	if err != nil {
		e.readFailed("reading the cluster", "", err)
	}
	if err == nil || providers.KindOf(err) == providers.Denied {
		e.cloud = opened
	}
}

func (e *exam) listGroups(ctx context.Context) {
	groups, err := ask(ctx, e.Doctor, e.cloud.Groups)
	if err != nil {
		e.readFailed("listing the pools", "", err)
		return
	}
	e.listed = true
	owners, scratch := nodepool.SplitScratch(groups)
	e.groups = owners
	e.leftovers = leftoversOf(scratch, e.ref(""))
	for _, group := range scratch {
		e.report.Scratch = append(e.report.Scratch, group.Name)
	}
}

// ref is pinned, so that a later sign-in cannot lead a proof to a namesake in another account.
func (e *exam) ref(pool string) nodepool.PoolRef {
	return nodepool.PoolRef{Cluster: e.cluster.Name, Name: pool, ClusterID: e.plane.ID, Location: e.cluster.Pinned(e.plane)}
}

// readFailed notes a read that every roll makes. One denial may stop several, and is noted once.
func (e *exam) readFailed(what, pool string, err error) {
	if !slices.ContainsFunc(e.report.Results, func(r Result) bool { return r.Reason == err.Error() && r.Name != what }) {
		e.report.Results.add(Result{Area: Cloud, Name: what, Outcome: probe.Failed, Pools: []string{pool}, Reason: err.Error()})
	}
}

// test asks the cloud and the API server about all that the subjects need.
func (e *exam) test(ctx context.Context) {
	if e.cloud == nil {
		const reason = "the cluster could not be read"
		e.report.Results.add(Result{Area: Cloud, Name: allPermissions, Outcome: probe.Untested, Reason: reason})
		e.report.Results.add(Result{Area: Kubernetes, Name: allRights, Outcome: probe.Untested, Reason: reason})
		return
	}
	if e.listed && len(e.subjects) == 0 && !e.takesEveryNodePool() && !e.upgradesPlane {
		return
	}
	e.testPermissions(ctx)
	e.testControlPlane(ctx)
	e.testRights(ctx)
}

// checks returns the health checks that guard the subjects.
func (e *exam) checks() (checks []spec.Check) {
	if !e.listed {
		checks = e.file.PolicyFor(e.cluster, "").Checks
	}
	for _, s := range e.subjects {
		checks = append(checks, e.file.PolicyFor(e.cluster, s.choice).Checks...)
	}
	return checks
}
