package rollout

import "github.com/poolroll/poolroll/internal/rules/nodepool"

// sizing returns the first group that should aim for another number of machines, or nil.
// Starting says that some waiting nodes are about to be drained.
func (r Rollout) sizing(pool nodepool.Pool, machines classified, starting bool) *nodepool.Sizing {
	for _, group := range pool.Groups() {
		launches := 0
		if group.Name == r.To {
			launches = r.launches(group, machines, starting)
		}
		if len(machines.staying[group.Name])+launches != group.Desired {
			return r.resizeBy(group, machines, launches)
		}
	}
	return nil
}

// launches is how many more machines the destination should bring. It keeps
// the pool at size + surge until the destination holds the whole size.
func (r Rollout) launches(destination nodepool.Group, machines classified, starting bool) int {
	missing := r.Size - len(machines.fresh)
	allowed := r.Size + r.Surge - machines.total
	wanted := max(0, min(missing, allowed))
	if !r.withinGroup(destination) {
		return wanted
	}
	if r.fillsBeforeGivingBack(destination, machines) {
		return min(1, max(0, allowed))
	}
	// What is asked for already stays asked for.
	asked := destination.Desired - len(machines.staying[r.To])
	if asked == 1 && r.mayOvershoot(destination, machines) {
		return asked
	}
	return min(wanted, max(asked, r.evenLaunches(destination, machines, wanted, starting)))
}

// resizeBy aims a group at the machines that stay in it, and so many more.
func (r Rollout) resizeBy(group nodepool.Group, machines classified, more int) *nodepool.Sizing {
	total := len(machines.staying[group.Name]) + more
	return &nodepool.Sizing{Group: group.Name, Total: total, PerZone: r.splitByZone(group, machines, total)}
}
