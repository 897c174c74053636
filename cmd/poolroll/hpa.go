package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/poolroll/poolroll/internal/control"
	"github.com/poolroll/poolroll/internal/rules/hpa"
	"github.com/poolroll/poolroll/internal/rules/spec"
	"github.com/poolroll/poolroll/internal/view"
	"github.com/poolroll/poolroll/workers"
)

func newHPACommand() *cobra.Command {
	return group("hpa", "Share one HorizontalPodAutoscaler's replicas among clusters", newHPAApplyCommand(), newHPAStatusCommand(), newHPADeleteCommand())
}

func newHPAApplyCommand() *cobra.Command {
	var source fileFlags
	var selector string
	wanted := hpa.FederatedHPA{Cooldown: hpa.DefaultCooldown}
	command := &cobra.Command{
		Use:   "apply -f FILE HPA_FILE",
		Short: "Keep an HPA in each of an upgrade file's clusters, with HPA_FILE's bounds as their sums",
		Args:  cobra.ExactArgs(1),
		RunE: action(func(command *cobra.Command, args []string) error {
			file, err := source.load(command)
			if err != nil {
				return err
			}
			if wanted.Sites, err = file.Sites(selector); err != nil {
				return badInput(fmt.Errorf("--selector: %w", err))
			}
			if wanted.HPA, err = readInput(command, args[0], hpa.Parse); err != nil {
				return err
			}
			if err := hpa.CheckRoom(wanted); err != nil {
				return badInput(err)
			}
			return withSession(command, workers.Config{Role: workers.Follow}, func(s session) error { return s.applyHPA(command, wanted) })
		}),
	}
	source.addPathTo(command)
	flags := command.Flags()
	flags.StringVarP(&selector, "selector", "l", "", "only the clusters whose labels match this `selector`")
	refuseEmpty(command, "selector")
	flags.BoolVar(&wanted.Adopt, "adopt", false, "take over HPAs of the same name that poolroll did not make")
	flags.Func("cooldown", "the `time` after a cluster has scaled in which it neither gives nor takes (default 2m)", func(text string) (err error) {
		wanted.Cooldown, err = spec.ParseDuration(text)
		return err
	})
	return command
}

func (s session) applyHPA(command *cobra.Command, wanted hpa.FederatedHPA) error {
	request, err := s.ApplyHPA(command.Context(), wanted)
	if err != nil {
		return err
	}
	federated, err := s.awaitHPA(command, wanted.Name(), func(federated control.HPA) bool {
		_, answered := federated.Answer(request)
		return answered
	})
	switch refusal, answered := federated.Answer(request); {
	case err != nil:
		return err
	case !answered:
		return fmt.Errorf("the workflow of %s was stopped from outside", wanted.Name())
	case refusal != "":
		return errors.New("nothing was changed: " + refusal)
	}
	view.HPAs(command.OutOrStdout(), []hpa.Status{federated.Status})
	if !s.Served() {
		fmt.Fprintln(command.OutOrStdout(), "Bounds move between the clusters only while poolroll serve runs.")
	}
	return nil
}

// awaitHPA waits for a condition or the workflow's end, and says what for if that takes long.
func (s session) awaitHPA(command *cobra.Command, name string, met func(control.HPA) bool) (control.HPA, error) {
	var federated control.HPA
	progress, began := view.NewProgress(command.OutOrStdout()), time.Now()
	err := s.poll(command.Context(), func(ctx context.Context) bool {
		var err error
		if federated, err = s.HPA(ctx, name); err == nil && (federated.Ended || met(federated)) {
			return true
		}
		if time.Since(began) > patience || federated.Deleting {
			progress.Notice(cmp.Or(s.obstacle(ctx, control.Run{}, err), view.HPAObstacles(federated.Status)), time.Now())
		}
		return false
	})
	if err != nil && command.Context().Err() != nil {
		err = errors.New("stopped waiting. The request stands, and poolroll hpa status shows how far it is")
	}
	return federated, err
}

func newHPAStatusCommand() *cobra.Command {
	var format output
	command := &cobra.Command{
		Use:   "status [NAMESPACE/NAME]",
		Short: "Show each cluster's bounds and replicas, and the last move",
		Args:  cobra.MaximumNArgs(1),
		RunE: action(func(command *cobra.Command, args []string) error {
			if len(args) == 1 {
				return withSession(command, workers.Config{Role: workers.Read}, func(s session) error {
					status, err := s.OpenHPA(command.Context(), args[0])
					if err != nil {
						return err
					}
					return show(command, format, []hpa.Status{status}, view.HPAs)
				})
			}
			statuses, err := readOrNone(command, control.Client.HPAs, []hpa.Status{})
			if err != nil {
				return err
			}
			return show(command, format, statuses, view.HPAs)
		}),
	}
	format.addTo(command)
	return command
}

func newHPADeleteCommand() *cobra.Command {
	var orphan bool
	command := &cobra.Command{
		Use:   "delete NAMESPACE/NAME",
		Short: "Remove the HPA from every cluster, and wait until it is gone",
		Args:  cobra.ExactArgs(1),
		RunE: action(func(command *cobra.Command, args []string) error {
			return withSession(command, workers.Config{Role: workers.Follow}, func(s session) error {
				if err := s.DeleteHPA(command.Context(), args[0], orphan); err != nil {
					return err
				}
				federated, err := s.awaitHPA(command, args[0], func(control.HPA) bool { return false })
				if err == nil && (!federated.Deleting || len(federated.Clusters) > 0) {
					err = errors.New("its workflow was stopped from outside, and HPAs may be left; apply it again, and then delete it")
				}
				if err != nil {
					return err
				}
				fmt.Fprintf(command.OutOrStdout(), "Deleted %s.\n", args[0])
				for _, cluster := range federated.Unreleased {
					fmt.Fprintf(command.OutOrStdout(), "Cluster %s did not answer. Its HPA keeps the label %s, and any cushion.\n", cluster, hpa.FederatedLabel)
				}
				return nil
			})
		}),
	}
	command.Flags().BoolVar(&orphan, "orphan", false, "leave each cluster its HPA, with the bounds that it has")
	return command
}
