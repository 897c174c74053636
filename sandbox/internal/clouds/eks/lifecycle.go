package eks

import (
	"cmp"
	"strconv"
	"strings"
	"time"

	"github.com/google/uuid"
)

// buildGroup makes the launch template and the Auto Scaling group behind a node group.
func (r *region) buildGroup(n *nodegroup) {
	id := uuid.NewString()
	data, types := templateData{ImageID: n.image.ID}, n.InstanceTypes
	if own := n.LaunchTemplate; own != nil {
		if version, refusal := r.resolve(own.ID, "", own.Version); refusal == nil {
			data.InstanceType, data.UserData = version.Data.InstanceType, version.Data.UserData
		}
	}
	if len(types) == 0 {
		types = []string{cmp.Or(data.InstanceType, defaultInstanceType)}
	}
	n.template = r.newTemplate("eks-"+id, data)
	var distribution form
	if n.CapacityType == "SPOT" {
		distribution = form{"OnDemandPercentageAboveBaseCapacity": {"0"}, "SpotAllocationStrategy": {"price-capacity-optimized"}}
	}
	policy := newMixedPolicy(templateRef{n.template.id, n.template.name, "1"}, types, distribution)
	g := r.addGroup("eks-"+n.Name+"-"+id, groupSettings{
		MinSize: n.Scaling.Min, MaxSize: n.Scaling.Max, DesiredCapacity: n.Scaling.Desired,
		VPCZoneIdentifier: strings.Join(n.Subnets, ","), MixedInstancesPolicy: policy, CapacityRebalance: true,
		DefaultCooldown: 300, TerminationPolicies: []string{"OldestLaunchTemplate", "OldestInstance"},
	})
	g.tag("eks:cluster-name", n.Cluster)
	g.tag("eks:nodegroup-name", n.Name)
	g.tag("k8s.io/cluster-autoscaler/"+n.Cluster, "owned")
	g.tag(discoveryTag, "true")
	g.tag("kubernetes.io/cluster/"+n.Cluster, "owned")
	g.hooks = []hook{g.newHook("Launch-LC-Hook", onLaunch, 1800), g.newHook(eksTerminateHook, onTerminate, 1800)}
	g.nodegroup, n.group, n.Resources.Groups = n, g, []resourceName{{g.Name}}
	if n.RemoteAccess != nil {
		n.Resources.RemoteAccess = "sg-0" + randomHex(16)
	}
}

// provision takes a new node group to ACTIVE or CREATE_FAILED.
func (r *region) provision(n *nodegroup) {
	if !r.pause(20 * time.Second) {
		return
	}
	r.locked(func() { r.buildGroup(n) })
	joined := r.pause(20*time.Second) && r.awaitJoin(n.group.healthy)
	r.locked(func() {
		n.Status = statusActive
		if !joined {
			n.Status, n.Health.Issues = statusCreateFailed, []issue{n.group.shortfall()}
		}
	})
}

// awaitJoin reports whether machines became ready within EKS's limit.
func (r *region) awaitJoin(ready func() bool) (joined bool) {
	deadline := time.Now().Add(r.cluster.Unhurried(joinLimit))
	r.await(func() bool {
		joined = ready()
		return joined || time.Now().After(deadline)
	})
	return joined
}

func (g *scalingGroup) healthy() bool {
	return len(where(g.staying(), func(i *instance) bool { return i.machine.Healthy() })) >= g.DesiredCapacity
}

// shortfall says why a group is not healthy.
func (g *scalingGroup) shortfall() issue {
	if g.launchFailure != "" {
		return issue{launchFailures, g.launchFailure}
	}
	return issue{"NodeCreationFailure", "Instances failed to join the kubernetes cluster"}
}

// observe lets a node group's description follow its Auto Scaling group, late.
func (r *region) observe(n *nodegroup) {
	if n.Status != statusActive && n.Status != statusDegraded {
		return
	}
	g := n.group
	if n.Scaling.Desired == g.DesiredCapacity || time.Since(n.inStep) > r.cluster.Scale(2*time.Minute) {
		if n.Scaling.Desired != g.DesiredCapacity {
			go r.lookForStrays(n)
		}
		n.Scaling.Desired, n.inStep = g.DesiredCapacity, time.Now()
	}
	n.Status, n.Health.Issues = statusActive, []issue{}
	if g.launchFailure != "" {
		n.Health.Issues = append(n.Health.Issues, g.shortfall())
	}
	if ref := g.templateRef(); ref.ID != n.template.id || ref.Version != strconv.Itoa(len(n.template.versions)) {
		n.Health.Issues = append(n.Health.Issues, issue{"Ec2LaunchTemplateVersionMismatch", "The Auto Scaling group's launch template version is not the one that EKS created."})
	}
	n.Health.Issues = append(n.Health.Issues, r.strayIssues(n)...)
	if len(n.Health.Issues) > 0 {
		n.Status = statusDegraded
	}
}

// deleteNodegroup drains what machines there are, and forces them out after five minutes.
func (r *region) deleteNodegroup(n *nodegroup, c restCall) (any, *apiError) {
	switch n.Status {
	case statusCreating, statusUpdating, statusDeleting:
		return nil, inUse("Nodegroup %s is %s and cannot be deleted now", n.Name, n.Status)
	}
	g := n.group
	n.Status, g.MinSize, g.DesiredCapacity = statusDeleting, 0, 0
	for _, i := range g.staying() {
		r.terminate(g, i)
	}
	go func() {
		if r.pause(40*time.Second) && r.await(func() bool { return len(g.instances) == 0 }) {
			r.locked(func() {
				delete(r.nodegroups, n.Name)
				delete(r.groups, g.Name)
				r.templates = where(r.templates, func(t *launchTemplate) bool { return t != n.template })
			})
		}
	}()
	return r.describeNodegroup(n, c)
}
