package main

import (
	"context"
	"fmt"
	"reflect"
	"time"

	"github.com/spf13/cobra"

	"github.com/poolroll/poolroll/cmd/poolroll/internal/view"
	"github.com/poolroll/poolroll/internal/control"
	"github.com/poolroll/poolroll/internal/rules/runs"
)

const (
	followInterval = 300 * time.Millisecond
	// patience is how long Temporal or a worker may be away before that is worth
	// a line. A change of host is over sooner.
	patience = 10 * time.Second
)

// follow shows a run until it ends, and then its result.
func follow(command *cobra.Command, s session, name, runID string) (runs.Status, error) {
	display := view.NewDisplay(command.OutOrStdout())
	status, err := s.watch(command.Context(), display, name, runID)
	if display.Close(); err == nil {
		view.Result(command.OutOrStdout(), status)
	}
	return status, err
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

func (s session) watch(ctx context.Context, display view.Display, name, runID string) (runs.Status, error) {
	var scene view.Scene
	var latest runs.Status
	lastChange := time.Now()
	err := s.poll(ctx, func(reading context.Context) bool {
		run, err := s.Read(reading, name, runID)
		switch latest = run.Status; {
		case ctx.Err() != nil:
			return false
		case err == nil && run.Over():
			return true
		case err == nil && !reflect.DeepEqual(latest, scene.Status):
			lastChange, scene.Status, scene.Notice = time.Now(), latest, ""
		case time.Since(lastChange) > patience:
			lastChange, scene.Notice = time.Now(), s.obstacle(reading, run, err)
		}
		if display.ShowsPermits() {
			if permits, err := s.Permits(reading); err == nil {
				scene.Permits = permits
			}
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
		return latest, s.detached(name)
	}
	return latest, fmt.Errorf("%w; the same command rejoins upgrade %s", err, name)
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

func (s session) detached(name string) error {
	meanwhile := "waits until a poolroll command hosts it again, with its cordons and extra machines in place"
	if s.Served() {
		meanwhile = "goes on"
	}
	return fmt.Errorf("stopped following. Upgrade %s %s. The same command rejoins it; poolroll cancel %s stops it and restores the pools", name, meanwhile, name)
}
