package main

import (
	"context"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/awslabs/operatorpkg/object"
	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/controller-runtime/pkg/client"
	kwokapis "sigs.k8s.io/karpenter/kwok/apis"
	"sigs.k8s.io/karpenter/kwok/apis/v1alpha1"
	"sigs.k8s.io/karpenter/pkg/apis"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	"sigs.k8s.io/karpenter/pkg/controllers/provisioning/scheduling"
)

// install creates the definitions and the seed's objects. It comes before the controllers, which
// would otherwise fill a static NodePool with claims of their own.
func install(seed Seed) error {
	ctx := context.Background()
	config, err := clientcmd.BuildConfigFromFlags("", os.Getenv(clientcmd.RecommendedConfigPathEnvVar))
	if err != nil {
		return err
	}
	config.QPS = -1
	if err := apiextensionsv1.AddToScheme(scheme.Scheme); err != nil {
		return err
	}
	kube, err := client.New(config, client.Options{})
	if err != nil {
		return err
	}
	if err := define(ctx, kube); err != nil {
		return err
	}
	for _, pool := range seed.Pools {
		if err := createPool(ctx, kube, pool, seed.Image); err != nil {
			return fmt.Errorf("create NodePool %s: %w", pool.Name, err)
		}
	}
	return nil
}

func define(ctx context.Context, kube client.Client) error {
	definitions := slices.Concat(apis.CRDs, kwokapis.CRDs)
	for _, definition := range definitions {
		if err := kube.Create(ctx, definition.DeepCopy()); err != nil {
			return fmt.Errorf("define %s: %w", definition.Name, err)
		}
	}
	for _, definition := range definitions {
		list := &metav1.PartialObjectMetadataList{TypeMeta: metav1.TypeMeta{
			APIVersion: definition.Spec.Group + "/" + definition.Spec.Versions[0].Name, Kind: definition.Spec.Names.Kind + "List",
		}}
		var last error
		if wait.PollUntilContextTimeout(ctx, 100*time.Millisecond, 2*time.Minute, true, func(ctx context.Context) (bool, error) {
			last = kube.List(ctx, list)
			return last == nil, nil
		}) != nil {
			return fmt.Errorf("wait for %s: %w", definition.Name, last)
		}
	}
	return nil
}

func createPool(ctx context.Context, kube client.Client, seed SeedPool, image Image) error {
	class := &v1alpha1.KWOKNodeClass{ObjectMeta: metav1.ObjectMeta{
		Name:        seed.Name,
		Annotations: map[string]string{imageAnnotation: image.ID, kubeletAnnotation: image.KubeletVersion},
	}}
	if err := kube.Create(ctx, class); err != nil {
		return err
	}
	pool := nodePool(seed)
	if err := kube.Create(ctx, pool); err != nil {
		return err
	}
	for _, machine := range seed.Machines {
		var err error
		if claim := firstClaim(pool, machine, seed.ExpireAfter); seed.Copy != nil {
			err = adopt(ctx, kube, claim, seed.Copy.FirstLabels[machine.Claim])
		} else {
			err = kube.Create(ctx, claim)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func nodePool(seed SeedPool) *v1.NodePool {
	class := object.GVK(&v1alpha1.KWOKNodeClass{})
	pool := &v1.NodePool{ObjectMeta: metav1.ObjectMeta{Name: seed.Name}}
	pool.Spec.Template.Spec = v1.NodeClaimTemplateSpec{
		NodeClassRef: &v1.NodeClassReference{Group: class.Group, Kind: class.Kind, Name: seed.Name},
		Requirements: []requirement{
			oneOf(corev1.LabelInstanceTypeStable, seed.InstanceType),
			oneOf(corev1.LabelTopologyZone, seed.Zones...),
			oneOf(v1.CapacityTypeLabelKey, v1.CapacityTypeOnDemand),
		},
		// Karpenter's default. Left out, it would be sent as Never.
		ExpireAfter: v1.MustParseNillableDuration("720h"),
	}
	pool.Spec.Disruption = v1.Disruption{
		ConsolidateAfter: v1.MustParseNillableDuration(v1.Never),
		Budgets:          []v1.Budget{{Nodes: "0"}},
	}
	if seed.Copy != nil {
		shapeAsCopy(pool, seed)
	}
	if seed.Static {
		pool.Spec.Replicas = new(int64(len(seed.Machines)))
	}
	return pool
}

// firstClaim is the NodeClaim that Karpenter would have made for a machine.
func firstClaim(pool *v1.NodePool, machine Machine, expireAfter time.Duration) *v1.NodeClaim {
	template := scheduling.NewNodeClaimTemplate(pool.DeepCopy())
	// This keeps the NodePool's instance type, where a scheduling run would have chosen some.
	template.IsStaticNodeClaim = true
	claim := template.ToNodeClaim()
	claim.Name = machine.Claim
	claim.Spec.Requirements = narrowed(claim.Spec.Requirements, corev1.LabelTopologyZone, machine.Zone)
	if expireAfter != 0 {
		claim.Spec.ExpireAfter = v1.MustParseNillableDuration(expireAfter.String())
	}
	return claim
}
