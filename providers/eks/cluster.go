package eks

import (
	"context"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/arn"
	awseks "github.com/aws/aws-sdk-go-v2/service/eks"
	ekstypes "github.com/aws/aws-sdk-go-v2/service/eks/types"

	"github.com/poolroll/poolroll/internal/rules/spec"
)

func (p *provider) describeCluster(ctx context.Context) (*ekstypes.Cluster, error) {
	out, err := p.eks.DescribeCluster(ctx, &awseks.DescribeClusterInput{Name: &p.cluster})
	if err != nil {
		return nil, classify(err, "read EKS cluster %s in %s", p.cluster, p.region)
	}
	return out.Cluster, nil
}

func (p *provider) ControlPlane(ctx context.Context) (spec.ControlPlane, error) {
	cluster, err := p.describeCluster(ctx)
	if err != nil {
		return spec.ControlPlane{}, err
	}
	name, err := p.arnOf(cluster)
	if err != nil {
		return spec.ControlPlane{}, err
	}
	plane := spec.ControlPlane{
		ID:      strings.Join([]string{"eks", name.AccountID, name.Region, aws.ToString(cluster.Name)}, "/"),
		Version: aws.ToString(cluster.Version),
	}
	if cluster.Status != ekstypes.ClusterStatusActive {
		plane.Busy = "the cluster is " + string(cluster.Status)
		return plane, nil
	}
	plane.Busy, err = p.lateUpgrade(ctx)
	return plane, err
}

func (p *provider) arnOf(cluster *ekstypes.Cluster) (arn.ARN, error) {
	name, err := arn.Parse(aws.ToString(cluster.Arn))
	if err != nil {
		return name, refuse("EKS cluster %s has a malformed ARN: %v", p.cluster, err)
	}
	return name, nil
}
