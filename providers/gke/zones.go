package gke

import (
	"cmp"
	"context"
	"fmt"
	"path"
	"slices"
	"strings"

	"cloud.google.com/go/compute/apiv1/computepb"
	"cloud.google.com/go/container/apiv1/containerpb"
	"golang.org/x/sync/errgroup"

	"github.com/poolroll/poolroll/internal/lists"
	"github.com/poolroll/poolroll/providers"
)

// zoneGroup is the managed instance group that holds a pool's machines in one zone.
type zoneGroup struct {
	project, zone, name string
	// baseName starts the name of each instance.
	baseName  string
	template  string
	desired   int
	instances []instance
}

type instance struct {
	name, link, template string
	leaving              bool
	// unfilled is a launch that has no machine: it is yet to start, or keeps failing.
	unfilled bool
}

func instanceOf(managed *computepb.ManagedInstance) instance {
	action := managed.GetCurrentAction()
	status := managed.GetInstanceStatus()
	// A failing launch passes through the first states of a machine at each try.
	failing := len(managed.GetLastAttempt().GetErrors().GetErrors()) > 0 && status != "RUNNING"
	return instance{
		name:     path.Base(managed.GetInstance()),
		link:     managed.GetInstance(),
		template: managed.GetVersion().GetInstanceTemplate(),
		leaving:  action == "DELETING" || action == "ABANDONING",
		unfilled: (action == "CREATING" || action == "CREATING_WITHOUT_RETRIES") && (status == "" || failing),
	}
}

func (i instance) stays() bool { return !i.leaving && !i.unfilled }

func (z zoneGroup) staying() int { return lists.Count(z.instances, instance.stays) }

func desired(zones []zoneGroup) int {
	total := 0
	for _, zone := range zones {
		total += zone.desired
	}
	return total
}

func zoneGroupAt(link string) zoneGroup {
	return zoneGroup{project: linkPart(link, "projects"), zone: linkPart(link, "zones"), name: path.Base(link)}
}

// zoneGroups reads a pool's instance groups, in the order of their zones.
func (p *provider) zoneGroups(ctx context.Context, pool *containerpb.NodePool) ([]zoneGroup, error) {
	zones := make([]zoneGroup, len(pool.GetInstanceGroupUrls()))
	var reads errgroup.Group
	for i, link := range pool.GetInstanceGroupUrls() {
		reads.Go(func() error {
			zone, err := p.readZoneGroup(ctx, zoneGroupAt(link))
			if providers.KindOf(err) != providers.Gone {
				zones[i] = zone
				return err
			}
			switch pool.GetStatus() {
			case containerpb.NodePool_PROVISIONING, containerpb.NodePool_STOPPING, containerpb.NodePool_ERROR:
				return nil
			}
			// Only the GKE API can say that the pool itself is gone.
			return providers.Errorf(providers.Unavailable, "node pool %s: %v", pool.GetName(), err)
		})
	}
	if err := reads.Wait(); err != nil {
		return nil, err
	}
	zones = slices.DeleteFunc(zones, func(zone zoneGroup) bool { return zone.name == "" })
	slices.SortStableFunc(zones, func(a, b zoneGroup) int { return strings.Compare(a.zone, b.zone) })
	return zones, nil
}

func (p *provider) readZoneGroup(ctx context.Context, z zoneGroup) (zoneGroup, error) {
	manager, err := p.instanceGroups.Get(ctx, &computepb.GetInstanceGroupManagerRequest{
		Project: z.project, Zone: z.zone, InstanceGroupManager: z.name,
	}, retryRead)
	if err != nil {
		return z, failure(err, "read instance group "+z.name, "compute.instanceGroupManagers.get")
	}
	z.baseName = manager.GetBaseInstanceName()
	z.template = manager.GetInstanceTemplate()
	z.desired = int(manager.GetTargetSize())
	request := &computepb.ListManagedInstancesInstanceGroupManagersRequest{Project: z.project, Zone: z.zone, InstanceGroupManager: z.name}
	for managed, err := range p.instanceGroups.ListManagedInstances(ctx, request, retryRead).All() {
		if err != nil {
			return z, failure(err, "list the machines of instance group "+z.name, "compute.instanceGroupManagers.get")
		}
		z.instances = append(z.instances, instanceOf(managed))
	}
	return z, nil
}

// settledZoneGroups is zoneGroups for a change. An instance group does not show
// a request until it has scheduled it, so after a lost reply only the list of
// operations keeps the request from being made twice.
func (p *provider) settledZoneGroups(ctx context.Context, pool *containerpb.NodePool) ([]zoneGroup, error) {
	pending, err := p.pendingRequest(ctx, pool)
	if err != nil {
		return nil, err
	}
	if pending != "" {
		return nil, providers.Errorf(providers.Busy, "%s", pending)
	}
	return p.zoneGroups(ctx, pool)
}

// pendingRequest names a request that one of a pool's instance groups has accepted, and has yet to show.
func (p *provider) pendingRequest(ctx context.Context, pool *containerpb.NodePool) (string, error) {
	pending := make([]string, len(pool.GetInstanceGroupUrls()))
	var reads errgroup.Group
	for i, link := range pool.GetInstanceGroupUrls() {
		reads.Go(func() (err error) {
			pending[i], err = p.pendingRequestIn(ctx, zoneGroupAt(link))
			return err
		})
	}
	err := reads.Wait()
	return cmp.Or(pending...), err
}

func (p *provider) pendingRequestIn(ctx context.Context, z zoneGroup) (string, error) {
	request := &computepb.ListZoneOperationsRequest{Project: z.project, Zone: z.zone, Filter: new(`status != "DONE"`)}
	for operation, err := range p.zoneOperations.List(ctx, request, retryRead).All() {
		if err != nil {
			return "", failure(err, "list the operations in "+z.zone, "compute.zoneOperations.list")
		}
		if linkPart(operation.GetTargetLink(), "instanceGroupManagers") == z.name {
			return fmt.Sprintf("instance group %s is busy: %s (%s)", z.name, operation.GetOperationType(), operation.GetName()), nil
		}
	}
	return "", nil
}
