package karpenter

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/poolroll/poolroll/internal/lists"
	"github.com/poolroll/poolroll/internal/rules/nodepool"
	"github.com/poolroll/poolroll/internal/rules/spec"
	"github.com/poolroll/poolroll/internal/text"
	"github.com/poolroll/poolroll/providers"
	"github.com/poolroll/poolroll/providers/internal/skew"
)

const skewLimit skew.Limit = 3

// Resolve sets nothing: the owner's NodeClass says what a new node gets. The target is what each must then be seen to run.
func (p *provider) Resolve(ctx context.Context, group string, target spec.Target, _ spec.Strategy) (spec.Release, error) {
	var release spec.Release
	if target.Image != spec.ImageLatest {
		release.Image = target.Image
	}
	if target.Version != "" && target.Version != spec.VersionLatestPatch {
		plane, err := p.ControlPlane(ctx)
		if err != nil {
			return release, err
		}
		release.Version = target.Version
		if target.Version == spec.VersionControlPlane {
			// An image's kubelet need not have the control plane's patch.
			release.Version = skew.Minor(plane.Version)
		}
		if err := skewLimit.Check(skew.Minor(release.Version), plane.Version); err != nil {
			return release, err
		}
	}
	r, err := p.read(ctx, group)
	if err != nil {
		return release, err
	}
	return release, r.requireOnOffer(release)
}

// requireOnOffer refuses a release that Karpenter would not launch, as a node shows that lacks it and has not drifted.
func (r reading) requireOnOffer(release spec.Release) error {
	settled := lists.Filter(r.members(), func(m nodepool.Member) bool { return m.Drift == "" && nodepool.RunsAnother(m, release) })
	if len(settled) == 0 {
		return nil
	}
	class := r.pool.Spec.Template.Spec.NodeClassRef
	return refuse("Karpenter finds no drift in %s at %s, such as %s, so %s %s does not give %s. poolroll never changes a NodeClass: "+
		"hold the NodePool's drift, change the image there, and let Karpenter mark the nodes as drifted",
		text.Plural(len(settled), "node"), settled[0].Runs, settled[0].Name(), class.Kind, class.Name, release)
}

// members are the machines that stay and have a Node.
func (r reading) members() []nodepool.Member {
	var nodes []*corev1.Node
	for i := range r.nodes {
		nodes = append(nodes, &r.nodes[i])
	}
	members := nodepool.Pool{Original: nodepool.Group{Machines: r.machines()}}.Members(nodes)
	return lists.Filter(members, func(m nodepool.Member) bool { return m.Node != nil && !m.Leaving })
}

// ResolveRollback goes back only once the owner has put the NodeClass back. Until then a roll of the drifted nodes would go forward.
func (p *provider) ResolveRollback(ctx context.Context, group string, earlier spec.Release, _ spec.Strategy) (spec.Release, error) {
	r, err := p.read(ctx, group)
	if err != nil {
		return spec.Release{}, err
	}
	members := r.members()
	notPutBack := slices.ContainsFunc(members, func(m nodepool.Member) bool { return m.Drift != "" && earlier.Admits(m.Runs) }) ||
		len(members) > 0 && !slices.ContainsFunc(members, func(m nodepool.Member) bool { return m.Drift != "" || earlier.Admits(m.Runs) })
	if notPutBack {
		class := r.pool.Spec.Template.Spec.NodeClassRef
		return spec.Release{}, refuse("poolroll never changes a NodeClass: put %s %s back to %s, and run this again. "+
			"To undo a change that was not of the image, undo it there and run poolroll upgrade", class.Kind, class.Name, earlier)
	}
	// The pool may have an image for each architecture, so only the version is held to.
	release := spec.Release{Version: earlier.Version}
	return release, r.requireOnOffer(release)
}

// Retarget has nothing to set, since every target admits the group's release.
func (p *provider) Retarget(context.Context, string, providers.RetargetRequest) (providers.Operation, error) {
	return providers.NoOperation, refuse("only its owner sets what a NodePool launches")
}
