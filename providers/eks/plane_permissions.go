package eks

import (
	"context"

	"github.com/aws/aws-sdk-go-v2/aws"

	"github.com/poolroll/poolroll/internal/probe"
	"github.com/poolroll/poolroll/providers/internal/failures"
)

// ControlPlanePermissions tests those of deploy/permissions/eks-control-plane.json.
func (p *provider) ControlPlanePermissions(ctx context.Context) ([]probe.Permission, error) {
	cluster, err := p.describeCluster(ctx)
	if err != nil {
		return nil, err
	}
	s := survey{provider: p}
	if s.home, err = p.arnOf(cluster); err != nil {
		return nil, err
	}
	own := exactly(s.home.String())
	s.need(anything, "eks:DescribeClusterVersions", "eks:DescribeAddonVersions")
	s.need(own, "eks:UpdateClusterVersion", "eks:ListAddons", "eks:ListInsights", "eks:DescribeInsight")
	own.without = "a second hop may stop until EKS has refreshed its insights by itself"
	s.need(own, "eks:StartInsightsRefresh", "eks:DescribeInsightsRefresh")

	onAddOn := []string{"eks:DescribeAddon", "eks:UpdateAddon", "eks:ListUpdates", "eks:DescribeUpdate"}
	everyAddOn := s.arn("eks", "addon/"+p.cluster+"/*")
	addOns, err := p.addOns(ctx)
	if failures.LacksPermission(err) {
		s.need(exactly(everyAddOn), onAddOn...)
		s.need(scope{resource: "the add-ons' roles", untestable: err.Error()}, "iam:PassRole")
	} else if err != nil {
		return nil, err
	}
	for _, addOn := range addOns {
		s.need(scope{resource: aws.ToString(addOn.AddonArn), granted: everyAddOn}, onAddOn...)
		if role := aws.ToString(addOn.ServiceAccountRoleArn); role != "" {
			s.need(exactly(role), "iam:PassRole")
		}
	}
	return p.testNeeds(ctx, s.needs)
}
