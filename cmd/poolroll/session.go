package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/poolroll/poolroll/internal/control"
	"github.com/poolroll/poolroll/workers"
)

// session is this process's way to an installation's upgrades.
type session struct {
	*workers.Session
	control.Client
}

// withSession runs use with the installation open in a role.
func withSession(command *cobra.Command, config workers.Config, use func(session) error) error {
	opened, err := workers.Open(command.Context(), config)
	if err != nil {
		return err
	}
	err = use(session{opened, control.New(opened.Temporal)})
	if closeErr := opened.Close(); closeErr != nil {
		fmt.Fprintln(command.ErrOrStderr(), "poolroll: while stopping:", closeErr)
	}
	return err
}

// readOrNone reads from the installation. Where nothing has run yet, the answer is none.
func readOrNone[T any](command *cobra.Command, read func(control.Client, context.Context) (T, error), none T) (found T, err error) {
	err = withSession(command, workers.Config{Role: workers.Read}, func(s session) (err error) {
		found, err = read(s.Client, command.Context())
		return err
	})
	if errors.Is(err, workers.ErrNoState) {
		return none, nil
	}
	return found, err
}

// withRun runs use on the latest run of an upgrade.
func withRun(command *cobra.Command, role workers.Role, name string, use func(session, control.Run) error) error {
	return withSession(command, workers.Config{Role: role}, func(s session) error {
		run, err := s.Read(command.Context(), name, "")
		if err != nil {
			return err
		}
		return use(s, run)
	})
}
