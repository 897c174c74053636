package activities

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"

	"github.com/poolroll/poolroll/internal/calls"
	"github.com/poolroll/poolroll/internal/lists"
	"github.com/poolroll/poolroll/internal/poolkind"
	"github.com/poolroll/poolroll/internal/rules/inventory"
	"github.com/poolroll/poolroll/internal/rules/nodepool"
	"github.com/poolroll/poolroll/internal/rules/spec"
	"github.com/poolroll/poolroll/internal/signin"
	"github.com/poolroll/poolroll/internal/text"
	"github.com/poolroll/poolroll/providers"
)

// parallelPoolReads is how many of a cluster's pools an inventory reads at once.
const parallelPoolReads = 4

// ReadInventory reads every Node of one cluster, with no watch and no pod. It is no method,
// since each of those is an activity, and a large cluster's answer would not fit in a history.
func ReadInventory(ctx context.Context, a *Activities, request PlanRequest) (inventory.Inventory, error) {
	ctx = calls.Look(ctx, nil)
	cloud, err := a.readCloud(ctx, nodepool.PoolRef{Location: request.Cluster.Location})
	if err != nil {
		return inventory.Inventory{}, err
	}
	api, err := a.apis.Get(ctx, request.Cluster.Location)
	if err != nil {
		return inventory.Inventory{}, err
	}
	// The Nodes come before the machines, so that none is newer than the list that should have it.
	nodes, err := api.Nodes(ctx)
	if err != nil {
		return inventory.Inventory{}, err
	}
	s := &stocktaking{PlanRequest: request, cloud: cloud}
	if err := s.findPools(ctx, nodes); err != nil {
		return inventory.Inventory{}, err
	}
	if err := s.readPools(ctx); err != nil {
		return inventory.Inventory{}, err
	}
	reading := inventory.Reading{Cluster: request.Cluster.Name, ControlPlane: cloud.controlPlane.Version, Now: time.Now()}
	for _, pool := range s.pools {
		reading.Pools = append(reading.Pools, pool.PoolReading)
		for _, message := range pool.notes {
			s.note(pool.Name, message)
		}
	}
	reading.Support = s.supportDates(ctx, reading.Minors())
	reading.ImageDates = s.imageDates(ctx, reading.Images())
	return inventory.Join(inventory.Inventory{Notes: s.notes}, reading.Inventory()), nil
}

// stocktaking is one cluster's inventory in the making.
type stocktaking struct {
	PlanRequest
	cloud cloudView
	// whole has the groups that were read to tell whose a Node is, by name.
	whole map[string]nodepool.Group
	pools []*stockedPool
	notes []inventory.Note
}

type stockedPool struct {
	inventory.PoolReading
	nodes []*corev1.Node
	notes []string
}

func (s *stocktaking) note(pool, message string) {
	s.notes = append(s.notes, inventory.Note{Cluster: s.Cluster.Name, Pool: pool, Message: message})
}

// findPools sorts the Nodes into pools, and keeps those that the options cover.
func (s *stocktaking) findPools(ctx context.Context, nodes []*corev1.Node) error {
	groups, err := withMachinesIfUnlabelled(ctx, s.cloud.provider, s.cloud.groups)
	if err != nil {
		// Its Nodes would pass for those of no pool.
		return err
	}
	s.whole = map[string]nodepool.Group{}
	for _, group := range groups {
		if len(group.Machines) > 0 && group.NameLabel == "" {
			s.whole[group.Name] = group
		}
	}
	byPool := lists.GroupBy(nodes, poolFinder(s.cloud.groups, groups))
	managers := managersOf(s.Cluster.Cloud(), groups)
	for name := range byPool {
		managers[name] = cmp.Or(managers[name], nodepool.Karpenter)
	}
	if byPool[""] != nil {
		managers[""] = nodepool.OtherManager
	}
	var chosen []string
	for _, name := range slices.Sorted(maps.Keys(managers)) {
		choice, covered := s.choiceOf(name, managers[name])
		chosen = append(chosen, choice)
		flagged := lists.Filter(s.Options.Pools, func(asked string) bool { return s.leadsTo(asked, name, managers[name]) })
		if len(flagged) == 0 && len(s.Options.Pools) > 0 {
			continue
		}
		s.pools = append(s.pools, &stockedPool{nodes: byPool[name], PoolReading: inventory.PoolReading{
			Name: name, FoundBy: flagged, Manager: managers[name], Covered: covered,
			Asked: s.File.TargetFor(s.Cluster, choice), Settings: s.File.SettingsFor(s.Cluster, choice),
		}})
	}
	for _, choice := range s.Cluster.Pools {
		if !slices.Contains(chosen, choice.Name) && s.Options.Covers(choice.Name) {
			s.note(choice.Name, "the file names it, but no Node is in it, and the cloud lists no such pool")
		}
	}
	return nil
}

// leadsTo reports whether a name in the file, or after --pool, means this pool.
func (s *stocktaking) leadsTo(name, pool string, manager nodepool.Manager) bool {
	if manager == nodepool.Karpenter && name == nodepool.KarpenterPrefix+pool {
		return true
	}
	return pool != "" && nodepool.ResolveName(s.cloud.groups, name) == pool
}

// choiceOf returns the file's name for a pool, and whether an upgrade with the file takes the pool in.
func (s *stocktaking) choiceOf(pool string, manager nodepool.Manager) (name string, covered bool) {
	for _, choice := range s.Cluster.Pools {
		if s.leadsTo(choice.Name, pool, manager) {
			return choice.Name, true
		}
	}
	if s.Cluster.Pools != nil {
		return pool, false
	}
	if manager == nodepool.Karpenter {
		return pool, spec.IncludesKarpenter(s.File, s.Cluster)
	}
	owners, _ := nodepool.SplitScratch(s.cloud.groups)
	return pool, slices.Contains(nodepool.Names(owners), pool)
}

func (s *stocktaking) readPools(ctx context.Context) error {
	var reads errgroup.Group
	reads.SetLimit(parallelPoolReads)
	for _, pool := range s.pools {
		reads.Go(func() error {
			if err := s.readPool(ctx, pool); err != nil {
				return fmt.Errorf("pool %s: %w", pool.Name, err)
			}
			return nil
		})
	}
	return reads.Wait()
}

// readPool adds a pool's machines and its target. A refusal that would only come again leaves them unknown.
func (s *stocktaking) readPool(ctx context.Context, into *stockedPool) error {
	if into.Manager == nodepool.OtherManager {
		into.Members = inventory.MembersOf(nodepool.Pool{}, into.nodes)
		return nil
	}
	provider, pool, err := s.readMachines(ctx, into.Name, into.Manager)
	into.Members = inventory.MembersOf(pool, into.nodes)
	if err != nil {
		if into.Manager == nodepool.Karpenter && providers.KindOf(err) == providers.Denied {
			err = fmt.Errorf("%w (allow get on nodepools and list on nodeclaims, in the API group karpenter.sh)", err)
		}
		return into.goOnAfter(err, "its images and drift are unknown")
	}
	if why := pool.Original.Unsupported; why != "" {
		into.Refused = true
		into.notes = append(into.notes, "poolroll cannot roll it: "+why)
	}
	release := pool.Original.Release
	if into.Asked != (spec.Target{}) {
		release, err = provider.Resolve(ctx, pool.Original.Name, into.Asked, into.Settings.Strategy)
	}
	switch {
	case err == nil:
		into.Resolved = &release
		return nil
	case providers.KindOf(err) == providers.Refused:
		into.Refused = true
		return into.goOnAfter(err, "the target is refused")
	}
	return into.goOnAfter(err, "its target is unknown")
}

// readMachines returns what is known of the pool beside an error.
func (s *stocktaking) readMachines(ctx context.Context, name string, manager nodepool.Manager) (providers.Provider, nodepool.Pool, error) {
	if manager == nodepool.Karpenter {
		provider, err := poolkind.NodePoolsIn(s.cloud.provider, name)
		if err != nil {
			return nil, nodepool.Pool{}, err
		}
		pool, err := readPool(ctx, provider, []string{name})
		return provider, pool, err
	}
	listed, err := nodepool.Find(s.cloud.groups, name)
	if err != nil {
		return nil, listed, providers.Errorf(providers.Refused, "%v", err)
	}
	if group, read := s.whole[listed.Original.Name]; read && listed.Spare == nil {
		return s.cloud.provider, nodepool.Pool{Original: group}, nil
	}
	pool, err := readPool(ctx, s.cloud.provider, listed.GroupNames())
	if err != nil {
		return nil, listed, err
	}
	return s.cloud.provider, pool, nil
}

// goOnAfter makes a note of an error, unless another attempt or a sign-in would mend it.
func (p *stockedPool) goOnAfter(err error, loss string) error {
	kind := providers.KindOf(err)
	if signin.Lapsed(err) || kind != providers.Denied && kind != providers.Refused && kind != providers.Gone {
		return err
	}
	p.notes = append(p.notes, loss+": "+err.Error())
	return nil
}

func (s *stocktaking) supportDates(ctx context.Context, minors []string) map[string]inventory.Support {
	dater, has := poolkind.Find[poolkind.SupportDater](s.cloud.provider)
	if !has || len(minors) == 0 {
		return nil
	}
	dates, err := dater.SupportDates(ctx, minors)
	undated := lists.Filter(minors, func(minor string) bool { return dates[minor].Standard == nil })
	switch {
	case err != nil:
		s.note("", "the end of support is unknown: "+err.Error())
	case len(undated) > 0:
		s.note("", "poolroll has no date for the end of support of "+text.JoinNames(undated))
	}
	return dates
}

func (s *stocktaking) imageDates(ctx context.Context, images []string) map[string]time.Time {
	dater, has := poolkind.Find[poolkind.ImageDater](s.cloud.provider)
	if !has {
		return nil
	}
	dates := map[string]time.Time{}
	for _, image := range images {
		built, err := dater.ImageDate(ctx, image)
		if err != nil {
			s.note("", "the age of images is unknown: "+err.Error())
			break
		}
		dates[image] = built
	}
	return dates
}
