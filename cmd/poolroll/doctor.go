package main

import (
	"context"
	"errors"

	"github.com/spf13/cobra"

	"github.com/poolroll/poolroll/internal/doctor"
	"github.com/poolroll/poolroll/internal/rules/runs"
	"github.com/poolroll/poolroll/internal/view"
	"github.com/poolroll/poolroll/workers"
)

// ownDoctor works in this process, with this person's credentials.
var ownDoctor = doctor.Doctor{
	Open: workers.OpenProvider,
	Persist: func(ctx context.Context, read func(context.Context) error) error {
		_, err := persist(ctx, func(ctx context.Context, none struct{}) (struct{}, error) { return none, read(ctx) }, struct{}{})
		return err
	},
}

func newDoctorCommand() *cobra.Command {
	var source fileFlags
	var format output
	var options runs.Options
	var proof proofFlags
	command := &cobra.Command{
		Use:   "doctor -f FILE",
		Short: "Test the sign-in, permissions and health checks that an upgrade needs, or roll a scratch pool",
		Long: `Test the sign-in, the cloud's permissions, the Kubernetes rights and the health checks that an upgrade needs,
and change nothing. The status is 3 if a roll would be refused something.

With --prove, make a scratch copy of one pool, take it through every call of a roll, and delete it.
The status is 3 if something failed, and 1 if the proof was interrupted or has left something.`,
		Args: noBareFile,
		RunE: action(func(command *cobra.Command, _ []string) error {
			if err := proof.check(options); err != nil {
				return err
			}
			file, err := source.load(command)
			if err != nil {
				return err
			}
			if err := checkClusterNames(file, options); err != nil {
				return err
			}
			if proof.wanted {
				return proof.run(command, format, file, options)
			}
			report, err := ownDoctor.Examine(command.Context(), file, options)
			if err != nil {
				return err
			}
			if err := show(command, format, report, view.Examination); err != nil || len(report.All().Stopping()) == 0 {
				return err
			}
			return exitError{status: exitBlocked}
		}),
	}
	source.addTo(command)
	format.addTo(command)
	addScopeFlags(command, &options)
	proof.addTo(command)
	return command
}

// proofFlags are --prove, and the flags that go with it.
type proofFlags struct {
	wanted, confirmed, ignoreBlockers bool
	transcript                        string
}

func (f *proofFlags) addTo(command *cobra.Command) {
	flags := command.Flags()
	flags.BoolVar(&f.wanted, "prove", false, "roll a scratch copy of the pool that --cluster and --pool name, with up to two machines")
	flags.BoolVarP(&f.confirmed, "yes", "y", false, "with --prove, go ahead without asking")
	flags.BoolVar(&f.ignoreBlockers, "ignore-blockers", false, "with --prove, go ahead though a permission seems to be missing")
	flags.Func("transcript", "with --prove, write the calls and their answers to this new `file`, with no credential or account ID", func(path string) error {
		if f.transcript = path; path == "" {
			return errors.New("name a file")
		}
		return nil
	})
}

func (f *proofFlags) check(options runs.Options) error {
	switch {
	case !f.wanted && *f != proofFlags{}:
		return badInput(errors.New("--yes, --ignore-blockers and --transcript go only with --prove"))
	case f.wanted && (len(options.Clusters) != 1 || len(options.Pools) != 1):
		return badInput(errors.New("--prove copies one pool; name it with --cluster and --pool"))
	}
	return nil
}
