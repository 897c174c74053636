package main

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/aws/aws-sdk-go-v2/aws/arn"
	"github.com/spf13/cobra"

	"github.com/poolroll/poolroll/internal/draft"
	"github.com/poolroll/poolroll/internal/rules/spec"
	"github.com/poolroll/poolroll/workers"
)

// awsFlags are the ways into AWS accounts. Each profile is one, and so is each role.
type awsFlags struct {
	profiles, roles []string
	externalID      string
}

func (f *awsFlags) addTo(command *cobra.Command) {
	flags := command.Flags()
	flags.StringSliceVar(&f.profiles, "aws-profile", nil, "reach AWS accounts with these `profiles`, and not with your own credentials")
	flags.StringSliceVar(&f.roles, "aws-role", nil, "reach AWS accounts by assuming the roles with these `ARNs`")
	flags.StringVar(&f.externalID, "aws-external-id", "", "the external `ID` that those roles' trust policies ask for")
}

func (f *awsFlags) check(command *cobra.Command) error {
	// An unset shell variable must not fall back on whatever account is signed in.
	empty := func(flag string, values []string) bool {
		return command.Flag(flag).Changed && (len(values) == 0 || slices.Contains(values, ""))
	}
	switch {
	case empty("aws-profile", f.profiles):
		return errors.New("--aws-profile has an empty value; name a profile, or leave the flag out to use your own credentials")
	case empty("aws-role", f.roles):
		return errors.New("--aws-role has an empty value; name a role, or leave the flag out to use your own credentials")
	case f.externalID != "" && len(f.roles) == 0:
		return errors.New("--aws-external-id: there is no role to show it to; add --aws-role")
	}
	for _, role := range f.roles {
		if !arn.IsARN(role) {
			return fmt.Errorf("--aws-role: %q is not a role's ARN; write one such as arn:aws:iam::111122223333:role/poolroll", role)
		}
	}
	return nil
}

// identities returns a location for each profile and each role that reaches clusters of a kind,
// or else one for the caller's own credentials.
func (f *awsFlags) identities(kind spec.Cloud) (all []spec.Location) {
	for _, profile := range f.profiles {
		all = append(all, spec.Location{EKS: spec.EKS{Profile: profile}})
	}
	for _, role := range f.roles {
		all = append(all, spec.Location{EKS: spec.EKS{Role: role, ExternalID: f.externalID}})
	}
	if kind != spec.CloudEKS || len(all) == 0 {
		return []spec.Location{{}}
	}
	return all
}

// assign gives each of a state's EKS clusters the role of its account, or else the first profile that reaches it.
func (f *awsFlags) assign(ctx context.Context, clusters []draft.Cluster) error {
	for i := range clusters {
		at := &clusters[i].EKS
		if at.Account == "" {
			continue
		}
		if role := f.roleIn(at.Account); role != "" {
			at.Role, at.ExternalID = role, f.externalID
			continue
		}
		var failures []string
		if at.Profile, failures = f.profileFor(ctx, *at); at.Profile == "" {
			clusters[i].Notes = append(clusters[i].Notes, failures...)
		}
	}
	return ctx.Err()
}

func (f *awsFlags) roleIn(account string) string {
	for _, role := range f.roles {
		if name, err := arn.Parse(role); err == nil && name.AccountID == account {
			return role
		}
	}
	return ""
}

// profileFor asks AWS, since a profile does not show its account. With the account in the location, no other opens.
func (f *awsFlags) profileFor(ctx context.Context, at spec.EKS) (profile string, failures []string) {
	for _, at.Profile = range f.profiles {
		_, err := persist(ctx, workers.OpenProvider, spec.Location{EKS: at})
		if err == nil {
			return at.Profile, nil
		}
		failures = append(failures, "Profile "+at.Profile+" does not reach it: "+err.Error())
	}
	return "", failures
}

func accountsWithNoWayIn(clusters []draft.Cluster) (accounts []string) {
	seen := map[string]bool{}
	for _, cluster := range clusters {
		if cluster.LacksWayIn() && !seen[cluster.EKS.Account] {
			seen[cluster.EKS.Account] = true
			accounts = append(accounts, cluster.EKS.Account)
		}
	}
	return accounts
}
