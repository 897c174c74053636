package activities

import (
	"context"
	"fmt"
	"slices"

	"github.com/poolroll/poolroll/internal/poolkind"
	"github.com/poolroll/poolroll/internal/rules/nodepool"
	"github.com/poolroll/poolroll/internal/rules/spec"
	"github.com/poolroll/poolroll/internal/signin"
	"github.com/poolroll/poolroll/internal/text"
	"github.com/poolroll/poolroll/providers"
)

// findNodePools finds the Karpenter NodePools that the file asks for. It makes no call
// for a file that has not opted in, and whose names are all the cloud's.
func (p *planner) findNodePools(ctx context.Context) error {
	p.nodePools = map[string]*cloudView{}
	var wanted []string
	for _, choice := range p.Cluster.Pools {
		if !slices.Contains(nodepool.Names(p.cloud.groups), nodepool.ResolveName(p.cloud.groups, choice.Name)) {
			wanted = append(wanted, choice.Name)
		}
	}
	all := p.Cluster.Pools == nil && spec.IncludesKarpenter(p.File, p.Cluster)
	if len(wanted) == 0 && !all {
		return nil
	}
	plain, err := p.readNodePools(ctx, "")
	if kind := providers.KindOf(err); !all && (kind == providers.Denied || kind == providers.Refused) && !signin.Lapsed(err) {
		// The name may be a slip, in a file whose role was never meant to cover Karpenter.
		p.nodePoolsUnread = err
		return nil
	}
	if err != nil {
		return err
	}
	for _, name := range nodepool.Names(plain.groups) {
		p.nodePoolNames = append(p.nodePoolNames, nodepool.NameBeside(p.cloud.groups, name))
	}
	if all {
		wanted = p.nodePoolNames
	}
	for _, name := range wanted {
		view := plain
		if name != nodepool.WithoutPrefix(name) {
			if view, err = p.readNodePools(ctx, name); err != nil {
				return err
			}
		}
		if slices.Contains(nodepool.Names(view.groups), name) {
			p.nodePools[name] = &view
		}
	}
	return nil
}

// readNodePools lists them with their names spelt as this one is.
func (p *planner) readNodePools(ctx context.Context, name string) (view cloudView, err error) {
	view = p.cloud
	if view.provider, err = poolkind.NodePoolsIn(p.cloud.provider, name); err != nil {
		return view, err
	}
	view.groups, err = view.provider.Groups(ctx)
	return view, err
}

// withNodePools adds to the error for an unknown pool what is known of the cluster's NodePools.
func (p *planner) withNodePools(unknown error) error {
	switch {
	case providers.KindOf(p.nodePoolsUnread) == providers.Denied:
		return fmt.Errorf("%w; if it is a Karpenter NodePool: %w", unknown, p.nodePoolsUnread)
	case len(p.nodePoolNames) > 0:
		return fmt.Errorf("%w, and the Karpenter NodePools %s", unknown, text.JoinNames(p.nodePoolNames))
	}
	return unknown
}
