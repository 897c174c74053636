package eks

import (
	"context"
	"fmt"
	"slices"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ekstypes "github.com/aws/aws-sdk-go-v2/service/eks/types"

	"github.com/poolroll/poolroll/internal/poolkind"
	"github.com/poolroll/poolroll/internal/rules/journey"
	"github.com/poolroll/poolroll/internal/rules/runs"
	"github.com/poolroll/poolroll/internal/rules/spec"
	"github.com/poolroll/poolroll/providers"
	"github.com/poolroll/poolroll/providers/internal/failures"
)

// addressesNeeded is the most that an upgrade takes from the cluster's subnets.
const addressesNeeded = 5

func (p *provider) ReviewRoute(ctx context.Context, route poolkind.Route) (poolkind.RouteReview, error) {
	cluster, err := p.describeCluster(ctx)
	if err != nil {
		return poolkind.RouteReview{}, err
	}
	review, err := p.reviewInsights(ctx, aws.ToString(cluster.Version), route.Via)
	if unreadable(err) {
		review.Findings = append(review.Findings, journey.SourceUnread(insightsName, err))
	} else if err != nil {
		return poolkind.RouteReview{}, err
	}
	subnets, err := p.reviewSubnets(ctx, cluster.ResourcesVpcConfig)
	review.Findings = slices.Concat(review.Findings, subnets)
	return review, err
}

// unreadable reports whether a reading would fail again, though the caller is signed in.
func unreadable(err error) bool {
	return failures.LacksPermission(err) || providers.KindOf(err) == providers.Refused || providers.KindOf(err) == providers.Gone
}

func (p *provider) reviewSubnets(ctx context.Context, network *ekstypes.VpcConfigResponse) ([]runs.Finding, error) {
	if network == nil || len(network.SubnetIds) == 0 {
		return nil, nil
	}
	finding := runs.Finding{Code: spec.CodeQuota, Severity: runs.Warning, Object: spec.ClusterObject(p.cluster)}
	out, err := p.ec2.DescribeSubnets(ctx, &ec2.DescribeSubnetsInput{SubnetIds: network.SubnetIds})
	switch failure := classify(err, "read the cluster's subnets"); {
	case hasCode(err, "InvalidSubnetID.NotFound"):
		finding.Severity = runs.Blocker
		finding.Message = "EKS cannot upgrade a control plane that has lost a subnet: " + failure.Error()
		finding.Fix = "give the cluster subnets that exist, with aws eks update-cluster-config"
		return []runs.Finding{finding}, nil
	case unreadable(failure):
		finding.Message = "it is not known whether its subnets have the free addresses that an upgrade needs: " + failure.Error()
		finding.Fix = fmt.Sprintf("check that they have %d", addressesNeeded)
		return []runs.Finding{finding}, nil
	case failure != nil:
		return nil, failure
	}
	total := 0
	for _, subnet := range out.Subnets {
		total += int(aws.ToInt32(subnet.AvailableIpAddressCount))
	}
	// Which subnets EKS takes them from is its own choice.
	if total < addressesNeeded {
		finding.Severity = runs.Blocker
	}
	var findings []runs.Finding
	for _, subnet := range out.Subnets {
		if free := aws.ToInt32(subnet.AvailableIpAddressCount); free < addressesNeeded {
			finding.Object = spec.Object{Kind: "Subnet", Name: aws.ToString(subnet.SubnetId)}
			finding.Message = fmt.Sprintf("an upgrade of the control plane needs up to %d free addresses; this subnet has %d, and the cluster's have %d in all",
				addressesNeeded, free, total)
			finding.Fix = "free some addresses, or give the cluster other subnets with aws eks update-cluster-config"
			findings = append(findings, finding)
		}
	}
	return findings, nil
}
