package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/poolroll/poolroll/internal/doctor"
	"github.com/poolroll/poolroll/internal/probe"
	"github.com/poolroll/poolroll/internal/rules/runs"
	"github.com/poolroll/poolroll/internal/rules/spec"
	"github.com/poolroll/poolroll/internal/text"
	"github.com/poolroll/poolroll/internal/view"
)

func (f *proofFlags) run(command *cobra.Command, format output, file spec.Upgrade, options runs.Options) error {
	progress := command.OutOrStdout()
	if format.name == formatJSON {
		progress = command.ErrOrStderr()
	}
	proposal, err := ownDoctor.Propose(command.Context(), file, options.Scope(file).Clusters[0], options.Pools[0])
	if err != nil {
		return err
	}
	if len(proposal.Blockers) > 0 && (!f.ignoreBlockers || proposal.Scratch.Name == "") {
		proof := proposal.Untried()
		proof.Blockers = proposal.Blockers
		return conclude(command, format, proof)
	}
	view.Proposal(progress, proposal)
	if !f.confirmed && !confirm(command.Context(), progress) {
		if !hasPerson() {
			return exitError{status: exitBadInput}
		}
		return exitError{status: exitFailed}
	}

	var session doctor.Session
	if f.transcript != "" {
		out, err := os.OpenFile(f.transcript, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
		if err != nil {
			return badInput(fmt.Errorf("--transcript: %w", err))
		}
		session.Transcript = proposal.NewTranscript(out, versionLine())
		defer func() {
			if err := errors.Join(session.Transcript.Err(), out.Close()); err != nil {
				fmt.Fprintln(command.ErrOrStderr(), "poolroll: the transcript is not whole:", err)
			}
		}()
	}
	var ctx context.Context
	ctx, session.Abandon, session.Tell = outliveSignals(command.Context(), progress)
	proof, err := proposal.Prove(ctx, session)
	if errors.Is(err, context.Canceled) {
		return errors.New("interrupted before anything was created")
	}
	if err != nil {
		return err
	}
	return conclude(command, format, proof)
}

func conclude(command *cobra.Command, format output, proof doctor.Proof) error {
	switch err := show(command, format, proof, view.Proof); {
	case len(proof.Left) > 0:
		return fmt.Errorf("%s may be left in cluster %s, with machines that you pay for; poolroll cleanup, with the same file, deletes scratch groups",
			text.JoinNames(proof.Left), proof.Cluster)
	case err != nil:
		return err
	case proof.Interrupted:
		return exitError{status: exitFailed}
	case proof.Count(probe.Failed) > 0:
		return exitError{status: exitBlocked}
	}
	return nil
}

// echoTime is how long after a signal another is taken for the same one. Wrappers
// such as timeout send theirs both to the process and to its group.
const echoTime = time.Second

// outliveSignals keeps this process alive to delete what it has made. The first signal,
// or a write that nobody reads, ends proceed. Only a later Ctrl-C ends abandon.
func outliveSignals(ctx context.Context, progress io.Writer) (proceed, abandon context.Context, tell func(string)) {
	proceed, interrupt := context.WithCancel(ctx)
	abandon, giveUp := context.WithCancel(context.WithoutCancel(ctx))
	tell = func(line string) {
		if _, err := fmt.Fprintln(progress, view.Plain(line)); err != nil {
			interrupt()
		}
	}
	// A closed pipe is seen in tell. The signal also comes for any closed socket.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	signals := make(chan os.Signal, 2)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
	if !signal.Ignored(syscall.SIGHUP) { // as it is under nohup
		signal.Notify(signals, syscall.SIGHUP)
	}
	go func() {
		<-signals
		first := time.Now()
		interrupt()
		tell("Stopping, and deleting the scratch pool. A second Ctrl-C leaves it.")
		for again := range signals {
			if again == os.Interrupt && time.Since(first) > echoTime {
				giveUp()
			}
		}
	}()
	return proceed, abandon, tell
}
