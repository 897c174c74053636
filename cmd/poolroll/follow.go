package main

import (
	"cmp"
	"context"
	"fmt"
	"reflect"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/poolroll/poolroll/internal/control"
	"github.com/poolroll/poolroll/internal/rules/runs"
	"github.com/poolroll/poolroll/internal/view"
)

const (
	followInterval = 300 * time.Millisecond
	// patience is how long Temporal or a worker may be away before that is worth
	// a line. A change of host is over sooner.
	patience = 10 * time.Second
)

// follower is how a command follows a run.
type follower struct {
	format output
	// noWait has it return once the run cannot go on without a person.
	noWait bool
}

func (f *follower) addNoWaitTo(command *cobra.Command) {
	command.Flags().BoolVar(&f.noWait, "no-wait", false, "return with status 4 when the run waits for a person")
}

// follow shows a run until it ends, and then its result.
func (f follower) follow(command *cobra.Command, s session, name, runID string) (runs.Status, error) {
	var display view.Display
	if f.format.name == formatJSON {
		display = view.NewJSONLines(command.OutOrStdout(), command.ErrOrStderr())
	} else {
		display = view.NewDisplay(command.OutOrStdout())
	}
	status, err := f.watch(command.Context(), s, display, name, runID)
	display.Close()
	if err != nil {
		return status, err
	}
	jsonLine(command, f.format, status)
	if !status.Phase.Ended() {
		return status, exitError{exitAwaitsPerson, s.leftWaiting(status)}
	}
	view.Result(f.format.words(command), status)
	return status, nil
}

// standstill tells when a run has come to wait for nothing but a person.
type standstill struct{ since time.Time }

// settleTime lets an order that was just given reach the pools, and a pool take a permit that was just freed.
const settleTime = 2 * time.Second

func (w *standstill) reached(run control.Run) bool {
	working := func(pool runs.PoolStatus) bool {
		return pool.Phase == runs.PhaseRunning || pool.Phase == runs.PhaseRestoring
	}
	if run.AwaitsPerson == "" || slices.ContainsFunc(run.Pools, working) {
		w.since = time.Time{}
		return false
	}
	w.since = cmp.Or(w.since, time.Now())
	return !run.Busy && time.Since(w.since) >= settleTime
}

func (s session) leftWaiting(status runs.Status) error {
	then := "The same command rejoins it"
	if !s.Served() {
		then = "Nothing carries it on until you run the same command again"
	}
	return fmt.Errorf("%s waits for a person: %s. %s", runs.Title(status.Name, status.Rollback), status.AwaitsPerson, then)
}

// outcome makes a run's result the command's exit status.
func outcome(status runs.Status, err error) error {
	switch {
	case err != nil || status.Phase == runs.PhaseSucceeded:
		return err
	case status.Blocked:
		return exitError{status: exitBlocked}
	}
	return exitError{status: exitFailed}
}

func (f follower) watch(ctx context.Context, s session, display view.Display, name, runID string) (runs.Status, error) {
	var scene view.Scene
	var latest runs.Status
	var waiting standstill
	lastChange := time.Now()
	err := s.poll(ctx, func(reading context.Context) bool {
		run, err := s.Read(reading, name, runID)
		if display.ShowsPermits() {
			if permits, err := s.Permits(reading); err == nil {
				scene.Permits = permits
			}
		}
		switch latest = run.Status; {
		case ctx.Err() != nil:
			return false
		case err == nil && (run.Over() || f.noWait && waiting.reached(run)):
			return true
		case err == nil && !reflect.DeepEqual(latest, scene.Status):
			lastChange, scene.Status, scene.Notice = time.Now(), latest, ""
		case time.Since(lastChange) > patience:
			lastChange, scene.Notice = time.Now(), s.obstacle(reading, run, err)
		}
		if scene.Now = time.Now(); scene.Status.Name != "" || scene.Notice != "" {
			display.Show(scene)
		}
		return false
	})
	switch {
	case err == nil:
		return latest, nil
	case ctx.Err() != nil:
		return latest, s.detached(name, scene.Status.Rollback)
	}
	return latest, fmt.Errorf("%w; the same command rejoins %s", err, runs.Title(name, scene.Status.Rollback))
}

// poll calls look until it is done. It fails if the session does, or ctx ends.
func (s session) poll(ctx context.Context, look func(context.Context) (done bool)) error {
	for {
		began := time.Now()
		reading, cancel := context.WithTimeout(ctx, patience)
		done := look(reading)
		cancel()
		if done {
			return nil
		}
		select {
		// A wide roll takes long to read, and watching must not slow it.
		case <-time.After(max(followInterval, min(3*time.Since(began), 2*time.Second))):
		case err := <-s.Failed():
			return err
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// obstacle says why nothing may be happening, if the cause is not in the upgrade.
func (s session) obstacle(ctx context.Context, run control.Run, readErr error) string {
	if readErr != nil {
		return "waiting for Temporal: " + readErr.Error()
	}
	if unattended, err := s.Unattended(ctx, run); err == nil && unattended {
		return "waiting for " + s.missingWorker()
	}
	return ""
}

// missingWorker is what an unattended upgrade waits for.
func (s session) missingWorker() string {
	if s.Served() {
		return "a worker; start poolroll worker"
	}
	return "a worker; nothing is carrying it on until you run its command again, or poolroll serve"
}

func (s session) detached(name string, rollback bool) error {
	meanwhile := "waits until a poolroll command hosts it again, with its cordons and extra machines in place"
	if s.Served() {
		meanwhile = "goes on"
	}
	return fmt.Errorf("stopped following. %s %s. The same command rejoins it; poolroll cancel %s stops it and restores the pools",
		view.Capital(runs.Title(name, rollback)), meanwhile, name)
}
