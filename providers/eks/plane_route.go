package eks

import (
	"context"
	"fmt"
	"slices"

	"github.com/aws/aws-sdk-go-v2/aws"
	awseks "github.com/aws/aws-sdk-go-v2/service/eks"
	ekstypes "github.com/aws/aws-sdk-go-v2/service/eks/types"

	"github.com/poolroll/poolroll/internal/poolkind"
	"github.com/poolroll/poolroll/internal/rules/spec"
	"github.com/poolroll/poolroll/internal/text"
	"github.com/poolroll/poolroll/providers/internal/skew"
)

func (p *provider) Route(ctx context.Context, target string) (poolkind.Route, error) {
	plane, err := p.readPlane(ctx)
	if err != nil {
		return poolkind.Route{}, err
	}
	// The cluster may show a version before its update has ended.
	route, reached := poolkind.Route{From: plane.version}, plane.version
	if underWay := plane.versionUnderWay(); underWay != "" {
		route.From, reached = shiftMinor(underWay, -1), underWay
	}
	// EKS applies a control plane's patches by itself.
	if target == spec.VersionControlPlane || target == spec.VersionLatestPatch {
		target = reached
	}
	parts := versionPattern.FindStringSubmatch(target)
	if parts == nil {
		return poolkind.Route{}, refuse("%q is not an EKS version; write a minor such as %q", target, reached)
	}
	target = parts[1]
	if skew.Older(target, reached) {
		return poolkind.Route{}, refuse("EKS cluster %s has %s or is on its way there, and poolroll does not take a control plane back to %s",
			p.cluster, reached, target)
	}
	if target == route.From {
		return route, nil
	}
	offered, err := p.offeredMinors(ctx)
	if err != nil {
		return poolkind.Route{}, err
	}
	for minor := shiftMinor(route.From, 1); !skew.Older(target, minor); minor = shiftMinor(minor, 1) {
		if !slices.Contains(offered, minor) {
			return poolkind.Route{}, refuse("EKS does not offer %s in %s; it has %s", minor, p.region, text.JoinNames(offered))
		}
		route.Via = append(route.Via, minor)
	}
	return route, nil
}

func shiftMinor(minor string, by int) string { return fmt.Sprintf("1.%d", spec.MinorOf(minor)+by) }

// offeredMinors returns those that a cluster can be upgraded to, newest first.
func (p *provider) offeredMinors(ctx context.Context) ([]string, error) {
	var minors []string
	for pages := awseks.NewDescribeClusterVersionsPaginator(p.eks, &awseks.DescribeClusterVersionsInput{}); pages.HasMorePages(); {
		page, err := pages.NextPage(ctx)
		if err != nil {
			return nil, classify(err, "list the versions of EKS in %s", p.region)
		}
		for _, version := range page.ClusterVersions {
			if version.VersionStatus != ekstypes.VersionStatusUnsupported {
				minors = append(minors, aws.ToString(version.ClusterVersion))
			}
		}
	}
	slices.SortFunc(minors, func(a, b string) int { return skew.Compare(b, a) })
	return slices.Compact(minors), nil
}
