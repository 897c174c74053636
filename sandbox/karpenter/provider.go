package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/karpenter/kwok/apis/v1alpha1"
	kwok "sigs.k8s.io/karpenter/kwok/cloudprovider"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	"sigs.k8s.io/karpenter/pkg/cloudprovider"
)

// The annotations by which a NodeClass says what its machines boot.
const (
	imageAnnotation   = "sandbox.poolroll.io/image"
	kubeletAnnotation = "sandbox.poolroll.io/kubelet-version"
)

// imageDrift is the reason that the AWS provider gives.
const imageDrift cloudprovider.DriftReason = "AMIDrift"

// provider is Karpenter's kwok provider, with the sandbox's machines in place of bare Nodes.
type provider struct {
	*kwok.CloudProvider
	kube     client.Client
	machines sandbox
	// copied have the types of each NodePool that is a copy.
	copied map[string]*kwok.CloudProvider
}

func newProvider(ctx context.Context, kube client.Client, machines sandbox, seed Seed) (*provider, error) {
	types, err := instanceTypes(ctx, seed)
	if err != nil {
		return nil, err
	}
	copied := map[string]*kwok.CloudProvider{}
	for pool, own := range copiedTypes(seed) {
		copied[pool] = kwok.NewCloudProvider(ctx, createsNothing{kube}, own)
	}
	return &provider{kwok.NewCloudProvider(ctx, createsNothing{kube}, types), kube, machines, copied}, nil
}

func (p *provider) kwokOf(pool string) *kwok.CloudProvider {
	return cmp.Or(p.copied[pool], p.CloudProvider)
}

func (p *provider) GetInstanceTypes(ctx context.Context, pool *v1.NodePool) ([]*cloudprovider.InstanceType, error) {
	if pool == nil {
		return p.CloudProvider.GetInstanceTypes(ctx, pool)
	}
	return p.kwokOf(pool.Name).GetInstanceTypes(ctx, pool)
}

// createsNothing keeps the kwok provider from making a Node, since the machine registers its own.
type createsNothing struct{ client.Client }

func (createsNothing) Create(context.Context, client.Object, ...client.CreateOption) error {
	return nil
}

// Delete succeeds for as long as the machine takes to go, and Karpenter repeats it.
func (p *provider) Delete(_ context.Context, claim *v1.NodeClaim) error {
	remains, err := p.machines.terminate(claim.Status.ProviderID)
	if err == nil && !remains {
		return cloudprovider.NewNodeClaimNotFoundError(errors.New("the machine is gone"))
	}
	return err
}

func (p *provider) Get(ctx context.Context, providerID string) (*v1.NodeClaim, error) {
	claims, err := p.List(ctx)
	if err != nil {
		return nil, err
	}
	for _, claim := range claims {
		if claim.Status.ProviderID == providerID {
			return claim, nil
		}
	}
	return nil, cloudprovider.NewNodeClaimNotFoundError(errors.New("there is no machine " + providerID))
}

// List includes the machines that have no Node yet.
func (p *provider) List(context.Context) ([]*v1.NodeClaim, error) {
	machines, err := p.machines.list()
	var claims []*v1.NodeClaim
	for _, machine := range machines {
		claim := &v1.NodeClaim{Status: v1.NodeClaimStatus{ProviderID: machine.ProviderID, ImageID: machine.ImageID}}
		claim.Name, claim.Labels = machine.Claim, map[string]string{corev1.LabelTopologyZone: machine.Zone}
		claims = append(claims, claim)
	}
	return claims, err
}

// IsDrifted is asked again whenever the NodeClass changes.
func (p *provider) IsDrifted(ctx context.Context, claim *v1.NodeClaim) (cloudprovider.DriftReason, error) {
	image, err := p.imageOf(ctx, claim)
	if err != nil || image.ID == claim.Status.ImageID {
		return "", client.IgnoreNotFound(err)
	}
	return imageDrift, nil
}

// imageOf returns the image that a claim's NodeClass names now.
func (p *provider) imageOf(ctx context.Context, claim *v1.NodeClaim) (Image, error) {
	var class v1alpha1.KWOKNodeClass
	if err := p.kube.Get(ctx, client.ObjectKey{Name: claim.Spec.NodeClassRef.Name}, &class); err != nil {
		return Image{}, err
	}
	image := Image{ID: class.Annotations[imageAnnotation], KubeletVersion: class.Annotations[kubeletAnnotation]}
	if image.ID == "" || image.KubeletVersion == "" || len(validation.IsValidLabelValue(image.ID)) > 0 {
		return Image{}, fmt.Errorf("annotate KWOKNodeClass %s with %s, which must do as a label's value, and %s", class.Name, imageAnnotation, kubeletAnnotation)
	}
	return image, nil
}
