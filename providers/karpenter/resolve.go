package karpenter

import (
	"cmp"
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/wait"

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
	r, err := p.readJudged(ctx, group)
	if err != nil {
		return release, err
	}
	return release, r.requireOnOffer(release)
}

// readJudged gives Karpenter a moment to see a change that was just applied. Until it has, no node shows as drifted.
func (p *provider) readJudged(ctx context.Context, group string) (r reading, err error) {
	const interval, patience = 250 * time.Millisecond, 5 * time.Second
	_ = wait.PollUntilContextTimeout(ctx, interval, patience, true, func(context.Context) (bool, error) { // The last reading says why.
		if r, err = p.read(ctx, group); err == nil {
			err = r.requireSeen()
		}
		return providers.KindOf(err) != providers.Busy, nil
	})
	return r, cmp.Or(err, ctx.Err())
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
	r, err := p.readJudged(ctx, group)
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
	// With the image in it, a NodeClass that gives a third one stops the roll at its first successor.
	release := spec.Release{Version: earlier.Version, Image: earlier.Image}
	return release, r.requireOnOffer(release)
}

// Retarget has nothing to set, since every target admits the group's release.
func (p *provider) Retarget(context.Context, string, providers.RetargetRequest) (providers.Operation, error) {
	return providers.NoOperation, refuse("only its owner sets what a NodePool launches")
}
