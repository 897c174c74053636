package main

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/poolroll/poolroll/activities"
	"github.com/poolroll/poolroll/internal/lists"
	"github.com/poolroll/poolroll/internal/rules/runs"
	"github.com/poolroll/poolroll/internal/rules/spec"
	"github.com/poolroll/poolroll/internal/view"
	"github.com/poolroll/poolroll/providers"
	"github.com/poolroll/poolroll/workers"
	"github.com/poolroll/poolroll/workflows"
)

func newPlanCommand() *cobra.Command {
	var source fileFlags
	var format output
	var options runs.Options
	var all bool
	command := &cobra.Command{
		Use:   "plan -f FILE",
		Short: "Show what an upgrade would do and what stands in its way, and change nothing",
		Args:  nodesOrNothing(&options),
		RunE: action(func(command *cobra.Command, _ []string) error {
			file, err := source.loadToRun(command, options)
			if err != nil {
				return err
			}
			plan, err := makePlan(command.Context(), workflows.UpgradeInput{Upgrade: file, Options: options}, toShow)
			if err != nil {
				return err
			}
			detail := view.Grouped
			if all {
				detail = view.Complete
			}
			return showPlan(command, format, plan, detail, options)
		}),
	}
	source.addTo(command)
	format.offer(command, "text", formatJSON, formatMarkdown)
	addScopeFlags(command, &options)
	addNodeFlags(command, &options)
	command.Flags().BoolVar(&all, "all", false, "print every finding in full, where many of one code are otherwise grouped")
	return command
}

// showPlan prints a plan, and ends as its blockers say.
func showPlan(command *cobra.Command, format output, plan runs.Plan, detail view.Detail, options runs.Options) error {
	asText := func(out io.Writer, plan runs.Plan) { view.Plan(out, plan, detail) }
	if format.name == formatMarkdown {
		asText = view.PlanMarkdown
	}
	if err := show(command, format, plan, asText); err != nil || len(plan.Blockers(options)) == 0 {
		return err
	}
	return exitError{status: exitBlocked}
}

// A planPurpose says what a command needs of its plan.
type planPurpose int

const (
	// toShow also compares the strategies.
	toShow planPurpose = iota
	// toRunSome leaves out a cluster that cannot be read, and toRunAll does not.
	toRunSome
	toRunAll
)

// makePlan plans every cluster in this process, with this person's credentials.
// It fails only for what is wrong with the input, as one missing credential is to a run that needs all.
func makePlan(ctx context.Context, input workflows.UpgradeInput, purpose planPurpose) (runs.Plan, error) {
	planner := activities.New(activities.Config{OpenProvider: workers.OpenProvider})
	defer planner.Close()
	return planWith(ctx, planner.PlanCluster, input, purpose)
}

func planWith(
	ctx context.Context, planCluster func(context.Context, activities.PlanRequest) (runs.Plan, error), input workflows.UpgradeInput, purpose planPurpose,
) (runs.Plan, error) {
	if err := checkClusterNames(input.Upgrade, input.Options); err != nil {
		return runs.Plan{}, err
	}
	if err := runs.CheckNodeOptions(input.Options); err != nil {
		return runs.Plan{}, badInput(fmt.Errorf("--node: %w", err))
	}
	file := input.Options.Scope(input.Upgrade)
	staging := spec.StagingOf(file)
	file.Clusters = slices.SortedStableFunc(slices.Values(file.Clusters), func(a, b spec.Cluster) int {
		return cmp.Compare(staging.Of(a), staging.Of(b))
	})
	clusters := file.Clusters
	requests := activities.NewPlanRequests(file, input.Options)
	for i := range requests {
		requests[i].Compare = purpose == toShow
	}
	plans, errs := readEach(ctx, planCluster, requests)
	if ctx.Err() != nil {
		return runs.Plan{}, ctx.Err()
	}

	// With every cluster denied, there is one thing to say: sign in.
	denied := func(err error) bool { return providers.KindOf(err) == providers.Denied }
	if i := slices.IndexFunc(errs, denied); i >= 0 && (purpose == toRunAll || len(slices.DeleteFunc(slices.Clone(errs), denied)) == 0) {
		return runs.Plan{}, badInput(fmt.Errorf("cluster %s: %w", clusters[i].Name, errs[i]))
	}
	for i, cluster := range clusters {
		if errs[i] != nil {
			plans[i].Findings = []runs.Finding{runs.Unreachable(cluster.Name, errs[i].Error())}
		}
	}
	plan := runs.Plan{Name: file.Name, Rollback: input.Options.Rollback, Pools: []runs.PoolPlan{}, Findings: []runs.Finding{}}
	plan.Add(runs.Join(plans))
	plan.LeftOut = append(plan.LeftOut, runs.ClustersLeftOut(input.Upgrade, input.Options)...)
	if err := input.CheckRoom(plan.Pools); err != nil {
		return runs.Plan{}, badInput(err)
	}
	plan.Conclude(file, len(input.Options.Clusters) > 0)
	return plan, checkPoolNames(plan, input.Options)
}

func planRequests(file spec.Upgrade, clusters []spec.Cluster, options runs.Options) (requests []activities.PlanRequest) {
	for _, cluster := range clusters {
		requests = append(requests, activities.NewPlanRequest(file, cluster, options))
	}
	return requests
}

func checkClusterNames(file spec.Upgrade, options runs.Options) error {
	byName := lists.GroupBy(file.Clusters, func(c spec.Cluster) string { return c.Name })
	for _, name := range options.Clusters {
		if byName[name] == nil {
			return badInput(fmt.Errorf("--cluster: upgrade %s has no cluster %q", file.Name, name))
		}
	}
	return nil
}

// checkPoolNames refuses a name that led to no pool: a typo must not pass for
// nothing to do.
func checkPoolNames(plan runs.Plan, options runs.Options) error {
	for _, finding := range plan.Findings {
		switch finding.Code {
		case spec.CodeUnknownPool:
			return badInput(fmt.Errorf("cluster %s: pool %s: %s; %s", finding.Cluster, finding.Object.Name, finding.Message, finding.Fix))
		case spec.CodeUnreachable:
			options.Pools, options.Nodes = nil, nil
		}
	}
	if len(options.Nodes) > 0 {
		if err := runs.CheckNamedNodes(plan.Pools, options); err != nil {
			return badInput(fmt.Errorf("--node: %w", err))
		}
		return nil
	}
	for _, name := range options.Pools {
		if !slices.ContainsFunc(plan.Pools, func(pool runs.PoolPlan) bool { return pool.Name == name }) {
			return badInput(fmt.Errorf("--pool: upgrade %s covers no pool %q; poolroll plan lists its pools", plan.Name, name))
		}
	}
	return nil
}

func addScopeFlags(command *cobra.Command, options *runs.Options) {
	command.Flags().StringSliceVar(&options.Clusters, "cluster", nil, "only the clusters of these `names` in the file")
	command.Flags().StringSliceVar(&options.Pools, "pool", nil, "only the pools of these `names`")
	refuseEmpty(command, "cluster", "pool")
}

// addNodeFlags comes after addScopeFlags.
func addNodeFlags(command *cobra.Command, options *runs.Options) {
	command.Flags().StringSliceVar(&options.Nodes, "node", nil, "replace the nodes of these `names`, outdated or not, and no others")
	command.Flags().BoolVar(&options.AllNodes, "all-nodes", false, "replace every node, outdated or not")
	command.MarkFlagsMutuallyExclusive("node", "all-nodes")
	refuseEmpty(command, "cluster", "pool", "node")
}

// nodesOrNothing takes arguments only as more names after --node, as a shell's expansion gives them.
func nodesOrNothing(options *runs.Options) cobra.PositionalArgs {
	return func(command *cobra.Command, args []string) error {
		if len(options.Nodes) == 0 {
			return noBareFile(command, args)
		}
		options.Nodes = append(options.Nodes, args...)
		return nil
	}
}

// refuseEmpty keeps an unset shell variable from widening a command to the whole fleet.
func refuseEmpty(command *cobra.Command, flags ...string) {
	const everything = " to take in everything"
	without := map[string]string{"cluster": everything, "pool": everything, "node": everything, "selector": everything}
	command.PreRunE = func(*cobra.Command, []string) error {
		for _, name := range flags {
			if flag := command.Flag(name); flag.Changed && strings.TrimSpace(flag.Value.String()) == flag.DefValue {
				return badInput(fmt.Errorf("--%s is empty; give it a value, or leave it out%s", name, without[name]))
			}
		}
		return nil
	}
}
