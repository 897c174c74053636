package eks

import (
	"context"
	"slices"

	"github.com/aws/aws-sdk-go-v2/aws"
	awseks "github.com/aws/aws-sdk-go-v2/service/eks"
	ekstypes "github.com/aws/aws-sdk-go-v2/service/eks/types"

	"github.com/poolroll/poolroll/internal/poolkind"
	"github.com/poolroll/poolroll/providers"
)

// addOns returns the cluster's, by name.
func (p *provider) addOns(ctx context.Context) ([]*ekstypes.Addon, error) {
	var names []string
	for pages := awseks.NewListAddonsPaginator(p.eks, &awseks.ListAddonsInput{ClusterName: &p.cluster}); pages.HasMorePages(); {
		page, err := pages.NextPage(ctx)
		if err != nil {
			return nil, classify(err, "list the add-ons of EKS cluster %s", p.cluster)
		}
		names = append(names, page.Addons...)
	}
	slices.Sort(names)
	var addOns []*ekstypes.Addon
	for _, name := range names {
		switch addOn, err := p.describeAddOn(ctx, name); {
		case err == nil:
			addOns = append(addOns, addOn)
		case providers.KindOf(err) != providers.Gone:
			return nil, err
		}
	}
	return addOns, nil
}

func (p *provider) describeAddOn(ctx context.Context, name string) (*ekstypes.Addon, error) {
	out, err := p.eks.DescribeAddon(ctx, &awseks.DescribeAddonInput{ClusterName: &p.cluster, AddonName: &name})
	if err != nil {
		return nil, classify(err, "read add-on %s", name)
	}
	return out.Addon, nil
}

func (p *provider) addOnOffer(ctx context.Context, name, minor string) (addOnOffer, error) {
	offer := addOnOffer{minor: minor}
	query := &awseks.DescribeAddonVersionsInput{AddonName: &name, KubernetesVersion: &minor}
	for pages := awseks.NewDescribeAddonVersionsPaginator(p.eks, query); pages.HasMorePages(); {
		page, err := pages.NextPage(ctx)
		if err != nil {
			return offer, classify(err, "list the versions of add-on %s for %s", name, minor)
		}
		for _, addOn := range page.Addons {
			for _, version := range addOn.AddonVersions {
				offer.add(version)
			}
		}
	}
	slices.SortFunc(offer.versions, compareAddOns)
	return offer, nil
}

func (o *addOnOffer) add(version ekstypes.AddonVersionInfo) {
	for _, compatibility := range version.Compatibilities {
		if aws.ToString(compatibility.ClusterVersion) != o.minor {
			continue
		}
		o.versions = append(o.versions, aws.ToString(version.AddonVersion))
		if compatibility.DefaultVersion {
			o.usual = aws.ToString(version.AddonVersion)
		}
	}
}

func (p *provider) UpgradeAddOn(ctx context.Context, request poolkind.AddOnRequest) (providers.Operation, error) {
	updates, err := p.updatesOf(ctx, request.Name)
	if err != nil {
		return providers.NoOperation, err
	}
	if running := updates.running(ekstypes.UpdateTypeAddonUpdate); running != nil {
		if paramOf(running, ekstypes.UpdateParamTypeAddonVersion) != request.Version {
			return providers.NoOperation, providers.Errorf(providers.Busy, "add-on %s has update %s in progress", request.Name, aws.ToString(running.Id))
		}
		return newOperation(updatingAddOn, aws.ToString(running.Id), request.Name), nil
	}
	addOn, err := p.describeAddOn(ctx, request.Name)
	if err != nil {
		return providers.NoOperation, err
	}
	switch order := compareAddOns(aws.ToString(addOn.AddonVersion), request.Version); {
	case addOn.Status == ekstypes.AddonStatusUpdating, addOn.Status == ekstypes.AddonStatusCreating, addOn.Status == ekstypes.AddonStatusDeleting:
		return providers.NoOperation, providers.Errorf(providers.Busy, "add-on %s is %s", request.Name, addOn.Status)
	// An add-on may show the version that it has failed to reach.
	case order > 0, order == 0 && addOn.Status != ekstypes.AddonStatusUpdateFailed:
		return providers.NoOperation, nil
	}
	cluster, err := p.describeCluster(ctx)
	if err != nil {
		return providers.NoOperation, err
	}
	if err := p.requireActive(cluster.Status); err != nil {
		return providers.NoOperation, err
	}
	out, err := p.eks.UpdateAddon(ctx, p.addOnUpdate(addOn, request))
	if err != nil {
		return providers.NoOperation, classify(err, "update add-on %s to %s", request.Name, request.Version)
	}
	return newOperation(updatingAddOn, aws.ToString(out.Update.Id), request.Name), nil
}

// addOnUpdate changes only the version. EKS drops a role that is left out, and may do so with configuration values.
// Pod Identity associations are the other way about: they stay only if they are left out.
func (p *provider) addOnUpdate(addOn *ekstypes.Addon, request poolkind.AddOnRequest) *awseks.UpdateAddonInput {
	role, values := aws.ToString(addOn.ServiceAccountRoleArn), aws.ToString(addOn.ConfigurationValues)
	update := &awseks.UpdateAddonInput{
		ClusterName: &p.cluster, AddonName: &request.Name, AddonVersion: &request.Version, ResolveConflicts: ekstypes.ResolveConflictsPreserve,
		ClientRequestToken: requestToken(request.Token, p.cluster, request.Name, request.Version, role, values),
	}
	if role != "" {
		update.ServiceAccountRoleArn = &role
	}
	if values != "" {
		update.ConfigurationValues = &values
	}
	return update
}
