package main

import (
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/poolroll/poolroll/internal/draft"
	"github.com/poolroll/poolroll/internal/poolkind"
	"github.com/poolroll/poolroll/internal/poolkind/builtin"
	"github.com/poolroll/poolroll/internal/rules/spec"
	"github.com/poolroll/poolroll/internal/terraform"
	"github.com/poolroll/poolroll/internal/text"
)

// initFlags say where to look for clusters.
type initFlags struct {
	states []string
	// discoveries has one entry for each kind of pool whose clusters can be listed.
	discoveries []*discoveryFlag
	aws         awsFlags
	karpenter   bool
}

// discoveryFlag is a kind's flag, with the places that it was given.
type discoveryFlag struct {
	poolkind.Kind
	scopes []string
}

func newInitCommand() *cobra.Command {
	var from initFlags
	command := &cobra.Command{
		Use:   "init",
		Short: "Print an upgrade file for the clusters that you can see, or for those of Terraform states",
		Example: `  poolroll init --aws-region us-east-1,eu-west-1 > fleet.yaml
  poolroll init --aws-region us-east-1 --aws-profile staging,production > fleet.yaml
  terraform show -json | poolroll init --terraform - > fleet.yaml
  poolroll init --terraform staging.tfstate --terraform production.tfstate > fleet.yaml`,
		// A shell turns --terraform *.tfstate into one value and further arguments.
		Args: func(command *cobra.Command, args []string) error {
			if len(from.states) > 0 {
				return nil
			}
			return cobra.NoArgs(command, args)
		},
		RunE: action(func(command *cobra.Command, moreStates []string) error {
			from.states = append(from.states, moreStates...)
			if err := from.check(command); err != nil {
				return badInput(err)
			}
			find := from.discover
			if len(from.states) > 0 {
				find = from.readStates
			}
			file, err := find(command)
			if err != nil {
				return err
			}
			text, err := file.Render()
			if err != nil {
				return badInput(err)
			}
			_, err = command.OutOrStdout().Write(text)
			return err
		}),
	}
	flags := command.Flags()
	flags.StringArrayVar(&from.states, "terraform", nil,
		"the clusters in this `file` from terraform show -json, or state file; - is standard input; repeat it for more")
	flags.BoolVar(&from.karpenter, "karpenter", false, "have the file roll the clusters' Karpenter NodePools too; with --terraform, this asks the clusters")
	from.aws.addTo(command)
	sources := []string{"terraform"}
	for _, kind := range builtin.Kinds() {
		if kind.Discovery == nil {
			continue
		}
		flag := &discoveryFlag{Kind: kind}
		from.discoveries = append(from.discoveries, flag)
		flags.StringSliceVar(&flag.scopes, kind.Discovery.Flag, nil, kind.Discovery.Usage)
		command.MarkFlagsMutuallyExclusive("terraform", kind.Discovery.Flag)
		sources = append(sources, kind.Discovery.Flag)
	}
	command.MarkFlagsOneRequired(sources...)
	return command
}

func (f *initFlags) check(command *cobra.Command) error {
	stdin := slices.Index(f.states, "-")
	searches := f.searches()
	searchesAWS := slices.ContainsFunc(searches, func(s search) bool { return s.Name == spec.CloudEKS })
	switch {
	// An unset shell variable, or a cloud's CLI that is not signed in, leaves a flag empty.
	case slices.Contains(f.states, "") || len(f.states)+len(searches) == 0:
		return errors.New("the flag's value is empty; see poolroll init --help")
	case stdin >= 0 && slices.Contains(f.states[stdin+1:], "-"):
		return errors.New("--terraform: standard input holds one state; give the others as files")
	case len(f.aws.profiles)+len(f.aws.roles) > 0 && len(f.states) == 0 && !searchesAWS:
		return errors.New("--aws-profile and --aws-role need somewhere to look; add --aws-region or --terraform")
	}
	return f.aws.check(command)
}

func (f *initFlags) readStates(command *cobra.Command) (draft.File, error) {
	var states []terraform.State
	for _, path := range f.states {
		state, err := readInput(command, path, terraform.Read)
		if err != nil {
			return draft.File{}, err
		}
		states = append(states, state)
	}
	file, err := terraform.Draft(states...)
	if err != nil {
		return file, badInput(err)
	}
	if err := f.aws.assign(command.Context(), file.Clusters); err != nil {
		return file, err
	}
	if accounts := accountsWithNoWayIn(file.Clusters); len(accounts) > 1 {
		fmt.Fprintf(command.ErrOrStderr(), "No one credential reaches all of the AWS accounts %s. "+
			"Give their clusters a profile or a role in the file, or run this again with --aws-profile or --aws-role.\n", text.JoinNames(accounts))
	}
	err = f.addNodePoolsToStates(command.Context(), &file)
	return file, err
}
