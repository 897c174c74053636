package eks

import (
	"context"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/arn"

	"github.com/poolroll/poolroll/internal/probe"
)

// ControlPlanePermissions tests those of deploy/permissions/eks-control-plane.json.
func (p *provider) ControlPlanePermissions(ctx context.Context) ([]probe.Permission, error) {
	cluster, err := p.describeCluster(ctx)
	if err != nil {
		return nil, err
	}
	s := survey{provider: p}
	if s.home, err = arn.Parse(aws.ToString(cluster.Arn)); err != nil {
		return nil, refuse("EKS cluster %s has a malformed ARN: %v", p.cluster, err)
	}
	own := exactly(s.home.String())
	s.need(anything, "eks:DescribeClusterVersions", "eks:DescribeAddonVersions")
	s.need(own, "eks:UpdateClusterVersion", "eks:ListAddons", "eks:ListInsights", "eks:DescribeInsight")
	own.without = "a second hop may stop until EKS has refreshed its insights by itself"
	s.need(own, "eks:StartInsightsRefresh", "eks:DescribeInsightsRefresh")

	onAddOn := []string{"eks:DescribeAddon", "eks:UpdateAddon", "eks:ListUpdates", "eks:DescribeUpdate"}
	everyAddOn := s.arn("eks", "addon/"+p.cluster+"/*")
	addOns, err := p.addOns(ctx)
	if lacksPermission(err) {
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
