package main

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/poolroll/poolroll/internal/control"
	"github.com/poolroll/poolroll/internal/rules/runs"
	"github.com/poolroll/poolroll/internal/view"
	"github.com/poolroll/poolroll/workers"
	"github.com/poolroll/poolroll/workflows"
)

// answerTime is how long a command waits to hear what has come of its order.
const answerTime = time.Minute

// ordering is a command on its way to give a running upgrade an order.
type ordering struct {
	session
	command *cobra.Command
	// args are those after the upgrade's name.
	args  []string
	run   control.Run
	order workflows.Order
}

// orderCommand takes as many arguments as its usage names, of which the first is a running upgrade.
func orderCommand(who *caller, usage, short string, give func(ordering) error) *cobra.Command {
	command := &cobra.Command{
		Use: usage, Short: short, Args: cobra.ExactArgs(strings.Count(usage, " ")),
		RunE: action(func(command *cobra.Command, args []string) error {
			return withRun(command, workers.Read, args[0], func(s session, run control.Run) error {
				if run.Phase.Ended() {
					return badInput(fmt.Errorf("%s has already ended: %s", titleOf(run), run.Phase))
				}
				return give(ordering{session: s, command: command, args: args[1:], run: run, order: who.order()})
			})
		}),
	}
	who.addTo(command)
	return command
}

func titleOf(run control.Run) string { return runs.Title(run.Name, run.Rollback) }

func (o ordering) say(sentence string) { fmt.Fprintln(o.command.OutOrStdout(), view.Plain(sentence)) }

// give sends an order that the upgrade never refuses.
func (o ordering) give(signal, done string) error {
	if err := o.Signal(o.command.Context(), o.run.Name, signal, o.order); err != nil {
		return err
	}
	o.say(done)
	if o.unattended(o.command.Context(), o.run) {
		o.say("The order has no effect yet: " + titleOf(o.run) + " waits for " + o.missingWorker() + ".")
	}
	return nil
}

func (o ordering) unattended(ctx context.Context, run control.Run) bool {
	unattended, err := o.Unattended(ctx, run)
	return err == nil && unattended
}

// giveAndHear sends an order, and says done only once the upgrade has taken it.
func giveAndHear[O control.AnyOrder](o ordering, signal string, order O, done string) error {
	if err := control.SignalRun(o.command.Context(), o.Client, o.run, signal, order); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(o.command.Context(), answerTime)
	defer cancel()
	var answer *runs.GivenOrder
	var latest control.Run
	err := o.poll(ctx, func(ctx context.Context) (done bool) {
		run, err := o.Read(ctx, o.run.Name, o.run.ID)
		if err != nil {
			return false
		}
		latest, answer = run, o.answerIn(run, signal)
		return answer != nil || run.Phase.Ended() || o.unattended(ctx, run)
	})
	switch {
	case answer != nil && answer.Refused != "":
		return badInput(fmt.Errorf("nothing was done: %s", answer.Refused))
	case answer != nil:
		o.say(done)
	case err != nil:
		return fmt.Errorf("the order was sent, but no answer has come; poolroll status %s shows what comes of it", o.run.Name)
	case latest.Phase.Ended():
		return badInput(fmt.Errorf("nothing was done: %s ended first", titleOf(o.run)))
	default:
		o.say("The order is stored, and has no effect yet: " + titleOf(o.run) + " waits for " + o.missingWorker() + ".")
	}
	return nil
}

// answerIn returns this command's order, once the run has it on record with its outcome.
func (o ordering) answerIn(run control.Run, signal string) *runs.GivenOrder {
	since := run.Orders[min(len(o.run.Orders), len(run.Orders)):]
	i := slices.IndexFunc(since, func(given runs.GivenOrder) bool {
		return given.Signal == signal && given.By == o.order.By && (len(o.args) == 0 || given.Node == o.args[0])
	})
	if i < 0 || since[i].Pending {
		return nil
	}
	return &since[i]
}
