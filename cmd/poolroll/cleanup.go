package main

import (
	"bufio"
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"sync"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/poolroll/poolroll/activities"
	"github.com/poolroll/poolroll/internal/doctor"
	"github.com/poolroll/poolroll/internal/lists"
	"github.com/poolroll/poolroll/internal/rules/rollout"
	"github.com/poolroll/poolroll/internal/rules/runs"
	"github.com/poolroll/poolroll/internal/rules/spec"
	"github.com/poolroll/poolroll/internal/view"
	"github.com/poolroll/poolroll/workers"
	"github.com/poolroll/poolroll/workflows"
)

func newCleanupCommand() *cobra.Command {
	var source fileFlags
	var options runs.Options
	var confirmed bool
	command := &cobra.Command{
		Use:   "cleanup -f FILE",
		Short: "Undo what a terminated or lost upgrade left on a file's pools, and delete scratch pools",
		Args:  noBareFile,
		RunE: action(func(command *cobra.Command, _ []string) error {
			file, err := source.load(command)
			if err != nil {
				return err
			}
			leftovers, err := findLeftovers(command, file, options)
			if err != nil {
				return err
			}
			scratch, err := findScratch(command.Context(), file, options)
			if err != nil {
				return err
			}
			if err := checkCleanPoolsExist(command.Context(), file, options, leftovers, scratch); err != nil {
				return err
			}
			if len(leftovers) > 0 || len(scratch) == 0 {
				view.Leftovers(command.OutOrStdout(), leftovers)
			}
			view.ScratchLeftovers(command.OutOrStdout(), scratch)
			if len(leftovers)+len(scratch) == 0 || !confirmed && !confirm(command.Context(), command.OutOrStdout()) {
				return nil
			}
			// The real pools go first, and whatever becomes of them, the scratch ones follow.
			restoreErr := restorePools(command, file, leftovers)
			deleteErr := deleteScratch(command, file, scratch)
			return cmp.Or(restoreErr, deleteErr)
		}),
	}
	source.addPathTo(command)
	addScopeFlags(command, &options)
	command.Flags().BoolVarP(&confirmed, "yes", "y", false, "go ahead without asking")
	return command
}

// checkCleanPoolsExist keeps a mistyped --pool from passing for one that is clean.
func checkCleanPoolsExist(ctx context.Context, file spec.Upgrade, options runs.Options, leftovers []rollout.Leftovers, scratch []doctor.Leftover) error {
	options.Pools = lists.Filter(options.Pools, func(name string) bool {
		return !slices.ContainsFunc(leftovers, func(left rollout.Leftovers) bool { return left.Name == name }) &&
			!slices.ContainsFunc(scratch, func(left doctor.Leftover) bool { return left.Name == name })
	})
	if len(options.Pools) == 0 {
		return nil
	}
	_, err := makePlan(ctx, workflows.UpgradeInput{Upgrade: file, Options: options}, toRunSome)
	return err
}

func restorePools(command *cobra.Command, file spec.Upgrade, leftovers []rollout.Leftovers) error {
	if len(leftovers) == 0 {
		return nil
	}
	input := workflows.CleanupInput{Name: file.Name}
	for _, left := range leftovers {
		input.Pools = append(input.Pools, left.PoolRef)
	}
	return withSession(command, workers.Config{Role: workers.Follow}, func(s session) error {
		fmt.Fprintln(command.OutOrStdout(), "Cleaning up. A pool that a lost installation held takes about a minute longer.")
		pools, err := s.Cleanup(command.Context(), input)
		if err == nil && !view.Cleaned(command.OutOrStdout(), pools) {
			return exitError{status: exitFailed}
		}
		return err
	})
}

// deleteScratch deletes scratch pools side by side, in this process.
func deleteScratch(command *cobra.Command, file spec.Upgrade, leftovers []doctor.Leftover) error {
	out := command.OutOrStdout()
	statuses := make([]runs.PoolStatus, len(leftovers))
	var deletions sync.WaitGroup
	for i, left := range leftovers {
		deletions.Go(func() {
			cluster := runs.Options{Clusters: []string{left.Cluster}}.Scope(file).Clusters[0]
			tell := func(line string) {
				fmt.Fprintln(out, view.Plain(fmt.Sprintf("%s: %s", left.PoolRef, strings.TrimSpace(line))))
			}
			statuses[i] = runs.PoolStatus{PoolRef: left.PoolRef, Phase: runs.PhaseSucceeded}
			if err := ownDoctor.Remove(command.Context(), left, file.SettingsFor(cluster, left.Name), tell); err != nil {
				statuses[i].Phase, statuses[i].Message = runs.PhaseFailed, err.Error()
			}
		})
	}
	deletions.Wait()
	if !view.Cleaned(out, statuses) {
		return exitError{status: exitFailed}
	}
	return nil
}

func findScratch(ctx context.Context, file spec.Upgrade, options runs.Options) ([]doctor.Leftover, error) {
	clusters := options.Scope(file).Clusters
	found, errs := readEach(ctx, func(ctx context.Context, cluster spec.Cluster) ([]doctor.Leftover, error) {
		return ownDoctor.FindLeftovers(ctx, cluster, options)
	}, clusters)
	return fromEach(clusters, found, errs)
}

func findLeftovers(command *cobra.Command, file spec.Upgrade, options runs.Options) ([]rollout.Leftovers, error) {
	if err := checkClusterNames(file, options); err != nil {
		return nil, err
	}
	finder := activities.New(activities.Config{OpenProvider: workers.OpenProvider})
	defer finder.Close()
	clusters := options.Scope(file).Clusters
	found, errs := readEach(command.Context(), finder.FindLeftovers, planRequests(file, clusters, options))
	return fromEach(clusters, found, errs)
}

// fromEach joins what was found in each cluster, unless one could not be read.
func fromEach[T any](clusters []spec.Cluster, found [][]T, errs []error) ([]T, error) {
	for i, err := range errs {
		if err != nil {
			return nil, fmt.Errorf("cluster %s: %w", clusters[i].Name, err)
		}
	}
	return slices.Concat(found...), nil
}

func hasPerson() bool { return term.IsTerminal(int(os.Stdin.Fd())) }

// confirm asks a person, if there is one.
func confirm(ctx context.Context, out io.Writer) bool {
	if hasPerson() {
		fmt.Fprint(out, "Go ahead? [y/N] ")
		if agrees(ctx, os.Stdin) {
			return true
		}
	}
	fmt.Fprintln(out, "Nothing was changed. To do this, run it again with --yes.")
	return false
}

// agrees waits for an answer, or for Ctrl-C, which does not end a read.
func agrees(ctx context.Context, person io.Reader) bool {
	answer := make(chan bool, 1)
	go func() {
		lines := bufio.NewScanner(person)
		answer <- lines.Scan() && strings.HasPrefix(strings.ToLower(lines.Text()), "y")
	}()
	select {
	case yes := <-answer:
		return yes
	case <-ctx.Done():
		return false
	}
}
