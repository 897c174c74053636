package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/user"
	"strings"
	"unicode/utf8"

	"github.com/spf13/cobra"

	"github.com/poolroll/poolroll/internal/rules/runs"
	"github.com/poolroll/poolroll/workflows"
)

// caller is who gives a command, and why, in their own words.
type caller struct{ by, reason string }

func (c *caller) addTo(command *cobra.Command) {
	command.Flags().Func("by", "your `name`, for the record; by default $POOLROLL_BY, or else USER@HOST", c.setName)
	command.Flags().Func("reason", "a `text` or ticket, for the record", forTheRecord(&c.reason))
}

// setName refuses an unset variable, with which a starter would approve a run under the machine's account.
func (c *caller) setName(name string) error {
	if strings.TrimSpace(name) == "" {
		return errors.New("the value is empty; give a name, or leave the flag out")
	}
	return forTheRecord(&c.by)(name)
}

func forTheRecord(field *string) func(string) error {
	return func(text string) error {
		*field = strings.TrimSpace(text)
		if length := utf8.RuneCountInString(*field); length > runs.ReasonLimit {
			return fmt.Errorf("it has %d characters, and the record takes %d", length, runs.ReasonLimit)
		}
		return nil
	}
}

// order signs a signal.
func (c caller) order() workflows.Order {
	return workflows.Order{By: cmp.Or(c.by, strings.TrimSpace(os.Getenv("POOLROLL_BY")), account()), Reason: c.reason}
}

func account() string {
	name := "unknown"
	if current, err := user.Current(); err == nil {
		name = current.Username
	}
	if host, err := os.Hostname(); err == nil {
		name += "@" + host
	}
	return name
}
