package eks

import (
	"context"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/arn"
	"github.com/aws/aws-sdk-go-v2/service/iam"
	iamtypes "github.com/aws/aws-sdk-go-v2/service/iam/types"
	"github.com/aws/aws-sdk-go-v2/service/sts"

	"github.com/poolroll/poolroll/internal/probe"
	"github.com/poolroll/poolroll/internal/rules/spec"
	"github.com/poolroll/poolroll/internal/text"
	"github.com/poolroll/poolroll/providers"
	"github.com/poolroll/poolroll/providers/internal/failures"
)

// publishedKeys start the condition keys of deploy/permissions/eks.json. IAM reports
// a key as missing if any statement has it, whichever action that statement is about.
var publishedKeys = []string{
	"aws:ResourceTag/kubernetes.io/cluster/", "aws:RequestTag/kubernetes.io/cluster/", "aws:ResourceTag/" + probe.ScratchTag,
	"aws:RequestTag/" + probe.ScratchTag, "ec2:LaunchTemplate", "ec2:CreateAction", "iam:PassedToService",
}

func (p *provider) Identity(ctx context.Context) (string, error) {
	out, err := p.sts.GetCallerIdentity(ctx, &sts.GetCallerIdentityInput{})
	if err != nil {
		return "", classify(err, "ask AWS who is signed in")
	}
	return aws.ToString(out.Arn), nil
}

func (p *provider) TestPermissions(ctx context.Context, name string, strategy spec.Strategy) ([]probe.Permission, error) {
	needs, err := p.needsOf(ctx, name, strategy)
	if err != nil {
		return nil, err
	}
	return p.testNeeds(ctx, needs)
}

func (p *provider) testNeeds(ctx context.Context, needs []need) ([]probe.Permission, error) {
	principal, err := p.principal(ctx)
	if err != nil {
		return nil, err
	}
	var answers []probe.Permission
	var unusable string
	for _, n := range needs {
		reason := n.untestable
		if reason == "" {
			reason = unusable
		}
		if reason != "" {
			answers = append(answers, n.untested(reason)...)
			continue
		}
		tested, err := p.simulate(ctx, principal, n)
		switch {
		case failures.LacksPermission(err):
			unusable = err.Error()
			tested = n.untested(unusable)
		case providers.KindOf(err) == providers.Refused:
			tested = n.untested(err.Error())
		case err != nil:
			return nil, err
		}
		answers = append(answers, tested...)
	}
	return answers, nil
}

// principal returns the ARN of the user or role that is signed in. IAM cannot simulate a session.
func (p *provider) principal(ctx context.Context) (string, error) {
	if p.role != "" {
		return p.role, nil
	}
	identity, err := p.Identity(ctx)
	if err != nil {
		return "", err
	}
	caller, err := arn.Parse(identity)
	if err != nil {
		return "", refuse("AWS names the caller %q, which is no ARN", identity)
	}
	session, assumed := strings.CutPrefix(caller.Resource, "assumed-role/")
	if !assumed {
		return identity, nil
	}
	// A session's ARN leaves out its role's path, which most roles but those of SSO lack.
	name := path.Dir(session)
	out, err := p.iam.GetRole(ctx, &iam.GetRoleInput{RoleName: &name})
	err = classify(err, "read role %s", name)
	switch {
	case failures.LacksPermission(err):
		return arn.ARN{Partition: caller.Partition, Service: "iam", AccountID: caller.AccountID, Resource: "role/" + name}.String(), nil
	case err != nil:
		return "", err
	}
	return aws.ToString(out.Role.Arn), nil
}

func (p *provider) simulate(ctx context.Context, principal string, n need) ([]probe.Permission, error) {
	query := &iam.SimulatePrincipalPolicyInput{
		PolicySourceArn: &principal, ActionNames: n.actions, ResourceArns: []string{n.resource},
		ContextEntries: []iamtypes.ContextEntry{contextEntry("aws:RequestedRegion", p.region)},
	}
	for key, value := range n.conditions {
		query.ContextEntries = append(query.ContextEntries, contextEntry(key, value))
	}
	answers := n.untested("IAM's simulation gave no answer for it")
	for pages := iam.NewSimulatePrincipalPolicyPaginator(p.iam, query); pages.HasMorePages(); {
		page, err := pages.NextPage(ctx)
		if err != nil {
			return nil, classify(err, "simulate the policies of %s", principal)
		}
		for _, result := range page.EvaluationResults {
			if i := slices.Index(n.actions, aws.ToString(result.EvalActionName)); i >= 0 {
				answers[i] = n.judge(result, principal)
			}
		}
	}
	return answers, nil
}

func contextEntry(key, value string) iamtypes.ContextEntry {
	return iamtypes.ContextEntry{ContextKeyName: &key, ContextKeyType: iamtypes.ContextKeyTypeEnumString, ContextKeyValues: []string{value}}
}

func (n need) untested(reason string) []probe.Permission {
	var answers []probe.Permission
	for _, action := range n.actions {
		answers = append(answers, probe.Permission{
			Name: action, Resource: n.resource, Without: n.without, Outcome: probe.Untested, Reason: reason,
		})
	}
	return answers
}

// judge believes a denial only if the simulation had all that it needed.
func (n need) judge(result iamtypes.EvaluationResult, principal string) probe.Permission {
	answer := probe.Permission{Name: aws.ToString(result.EvalActionName), Resource: n.resource, Without: n.without, Outcome: probe.Failed}
	missing := slices.DeleteFunc(slices.Clone(result.MissingContextValues), func(key string) bool {
		return slices.ContainsFunc(publishedKeys, func(published string) bool { return strings.HasPrefix(key, published) })
	})
	statement := fmt.Sprintf(`{"Effect": "Allow", "Action": %q, "Resource": %q}`, answer.Name, n.granted)
	organization, boundary := result.OrganizationsDecisionDetail, result.PermissionsBoundaryDecisionDetail
	switch {
	case result.EvalDecision == iamtypes.PolicyEvaluationDecisionTypeAllowed:
		answer.Outcome = probe.Held
	case organization != nil && !organization.AllowedByOrganizations:
		answer.Outcome = probe.Untested
		answer.Reason = "IAM's simulation says that a service control policy denies it, which it may also say wrongly of one that has conditions"
	case len(missing) > 0:
		answer.Outcome = probe.Untested
		answer.Reason = "IAM's simulation denies it, but lacked a value for " + text.JoinNames(missing)
	case result.EvalDecision == iamtypes.PolicyEvaluationDecisionTypeExplicitDeny:
		answer.Grant = fmt.Sprintf("take %s out of the statement that denies it to %s", answer.Name, principal)
	case boundary != nil && !boundary.AllowedByPermissionsBoundary:
		answer.Grant = fmt.Sprintf("add to the permissions boundary of %s, and to its policy: %s", principal, statement)
	default:
		answer.Grant = fmt.Sprintf("add to a policy of %s: %s", principal, statement)
	}
	return answer
}
