package main

import (
	"context"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/poolroll/poolroll/activities"
	"github.com/poolroll/poolroll/internal/rehearse"
	"github.com/poolroll/poolroll/internal/rules/rehearsal"
	"github.com/poolroll/poolroll/internal/rules/runs"
	"github.com/poolroll/poolroll/internal/rules/spec"
	"github.com/poolroll/poolroll/internal/view"
	"github.com/poolroll/poolroll/workers"
	"github.com/poolroll/poolroll/workflows"
)

// copyClusters is all of a rehearsal that reaches the real clusters.
func (f *rehearseFlags) copyClusters(command *cobra.Command, play *rehearse.Play) error {
	ctx, words := command.Context(), f.format.words(command)
	file, err := f.source.loadToRun(command, f.options)
	if err != nil {
		return err
	}
	if err := play.Copies.Claim(); err != nil {
		return badInput(fmt.Errorf("--save: %w", err))
	}
	copier := activities.Copier{Activities: activities.New(activities.Config{OpenProvider: workers.OpenProvider})}
	defer copier.Close()
	if err := checkSize(ctx, copier, f.options.Scope(file).Clusters); err != nil {
		return err
	}
	plan, err := planWith(ctx, copier.Plan, workflows.UpgradeInput{Upgrade: file, Options: f.options}, purposeOf(f.options))
	if err != nil {
		return err
	}
	view.Plan(words, plan, view.Brief)

	var readings []rehearsal.Reading
	if len(plan.Blockers(f.options)) == 0 || f.options.SkipBlockedPools || f.save != "" {
		if readings, err = readToCopy(ctx, copier, file, rehearsal.PoolsToRoll(plan, f.options)); err != nil {
			return err
		}
	}
	script, copies := rehearsal.NewScript(file, f.options, plan, readings, time.Now())
	for i, copied := range copies {
		if err := copied.CheckZones(); err != nil {
			return badInput(fmt.Errorf("cluster %s: %w", readings[i].Cluster.Name, err))
		}
	}
	play.Script = script
	if play.Tempo, err = f.tempoOf(script); err != nil {
		return err
	}
	if err := play.Copies.Save(script, copies, play.Tempo); err != nil {
		return err
	}
	view.Copied(words, copies, f.save)
	return nil
}

// checkSize comes before anything is listed. A cluster that cannot be counted is for the plan to explain.
func checkSize(ctx context.Context, copier activities.Copier, clusters []spec.Cluster) error {
	total := rehearsal.Size{Clusters: len(clusters)}
	if err := total.Check(); err != nil {
		return badInput(err)
	}
	sizes, _ := readEach(ctx, copier.Size, clusters)
	for _, size := range sizes {
		total.Nodes += size.Nodes
		total.Pods += size.Pods
	}
	if err := total.Check(); err != nil {
		return badInput(err)
	}
	return nil
}

func readToCopy(ctx context.Context, copier activities.Copier, file spec.Upgrade, pools []runs.PoolPlan) ([]rehearsal.Reading, error) {
	wanted, err := rehearsal.ReadingsFor(file, pools)
	if err != nil {
		return nil, badInput(err)
	}
	readings, errs := readEach(ctx, copier.Read, wanted)
	for i, err := range errs {
		if err != nil {
			return nil, fmt.Errorf("cannot copy cluster %s: %w", wanted[i].Cluster.Name, err)
		}
	}
	return readings, nil
}
