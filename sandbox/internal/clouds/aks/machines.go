package aks

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"net/http"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/poolroll/poolroll/sandbox/internal/cloud"
)

const (
	imageLabel = reservedPrefix + "node-image-version"
	// Pages are small, but a large pool has few enough to be read within the rate limit.
	machinesPerPage, machinePages = 4, 8
)

// machine is an instance of a pool's scale set.
type machine struct {
	*cloud.Machine
	instance int
	image    string
	// labels are the pool's that its Node has now. Only the pool's running operation uses them.
	labels map[string]string
}

// existing returns the machines that are not wholly gone, and forgets the others.
func (p *pool) existing() []*cloud.Machine {
	p.machines = slices.DeleteFunc(p.machines, func(m *machine) bool { return m.State() == cloud.Terminated })
	existing := make([]*cloud.Machine, len(p.machines))
	for i, m := range p.machines {
		existing[i] = m.Machine
	}
	return existing
}

// staying returns the machines that are not being deleted, oldest first.
func (p *pool) staying() []*machine {
	return slices.DeleteFunc(slices.Clone(p.machines), func(m *machine) bool { return m.State() >= cloud.Terminating })
}

func (p *pool) nextInstance() int {
	p.instances++
	return p.instances - 1
}

// nextZone is any one of the zones with the fewest machines that are not blue, or 0 for a pool without zones.
func (p *pool) nextZone() int {
	load := map[int]int{}
	for _, m := range p.staying() {
		if !p.isBlue(m) {
			load[m.ZoneNumber]++
		}
	}
	best := 0
	for _, i := range rand.Perm(len(p.Zones)) {
		if zone := number(p.Zones[i]); best == 0 || load[zone] < load[best] {
			best = zone
		}
	}
	return best
}

func (p *pool) resourceID(instance int, nodeResourceGroup string) string {
	return fmt.Sprintf("/subscriptions/%s/resourceGroups/%s/providers/Microsoft.Compute/virtualMachineScaleSets/%s/virtualMachines/%d",
		subscription, nodeResourceGroup, p.scaleSet, instance)
}

// nodeLabels are those that AKS keeps up to date on a running Node.
func (p *pool) nodeLabels() map[string]string {
	labels := map[string]string{reservedPrefix + "mode": strings.ToLower(p.Mode)}
	maps.Copy(labels, p.Labels)
	return labels
}

func (p *pool) launch(instance, zone int) (*machine, *fault) {
	name := fmt.Sprintf("%s%06s", p.scaleSet, strconv.FormatInt(int64(instance), 36))
	s := cloud.MachineSpec{
		ID: name, Name: name, Zone: "0", ZoneNumber: zone, KubeletVersion: "v" + p.version, OSImage: "Ubuntu 24.04.3 LTS",
		// A Node spells the resource group in lower case, and the Machine API does not.
		ProviderID: "azure://" + p.resourceID(instance, strings.ToLower(p.cluster.nodeResourceGroup())),
		CPU:        number(vmSize.FindStringSubmatch(p.VMSize)[1]),
		Labels: map[string]string{
			"agentpool": p.name, reservedPrefix + "agentpool": p.name, imageLabel: p.imageOnNode(), corev1.LabelArchStable: p.arch(),
			corev1.LabelOSStable: strings.ToLower(p.OSType), corev1.LabelInstanceTypeStable: p.VMSize, corev1.LabelTopologyRegion: region,
		},
	}
	maps.Copy(s.Labels, p.nodeLabels())
	if zone > 0 {
		s.Zone = zoneName(zone)
	}
	if p.OSType == windows {
		s.OSImage = "Windows Server 2022 Datacenter"
	}
	for _, text := range p.Taints {
		parts := taint.FindStringSubmatch(text)
		s.Taints = append(s.Taints, corev1.Taint{Key: parts[1], Value: parts[2], Effect: corev1.TaintEffect(parts[3])})
	}
	launched, err := p.cluster.Launch(s)
	switch {
	case errors.Is(err, cloud.ErrQuota):
		return nil, faultf(quotaCode, "Operation could not be completed as it results in exceeding approved Total Regional Cores quota.")
	case errors.Is(err, cloud.ErrStockout):
		return nil, &fault{Code: "ReconcileVMSSAgentPoolFailed", Subcode: stockoutCode,
			Message: fmt.Sprintf("Allocation failed. We do not have sufficient capacity for the requested VM size in zone %d.", zone)}
	case err != nil:
		return nil, faultf("InternalOperationError", "%v", err)
	}
	m := &machine{Machine: launched, instance: instance, image: p.image, labels: p.nodeLabels()}
	p.machines = append(p.machines, m)
	return m, nil
}

func (c *cluster) checkQuota(more int) *fault {
	if c.CanLaunch(more, 0) == nil {
		return nil
	}
	return faultf("ErrCode_InsufficientVCPUQuota", "Insufficient regional vcpu quota left for location %s: %d more machines do not fit.", region, more)
}

func (e *emulator) listMachines(r *call) reply {
	p := r.pool
	size := max(machinesPerPage, len(p.existing())/machinePages)
	var items []object
	for _, m := range slices.SortedFunc(slices.Values(p.machines), func(a, b *machine) int { return cmp.Compare(a.Name, b.Name) }) {
		if p.hides(m) {
			continue
		}
		item := object{
			"id": p.id() + "/machines/" + m.ID, "name": m.ID, "type": "Microsoft.ContainerService/managedClusters/agentPools/machines",
			"properties": object{
				"resourceId": p.resourceID(m.instance, p.cluster.nodeResourceGroup()),
				"network":    object{"ipAddresses": []object{{"ip": m.IP, "family": "IPv4"}}},
			},
		}
		if m.ZoneNumber > 0 {
			item["zones"] = []string{strconv.Itoa(m.ZoneNumber)}
		}
		items = append(items, item)
	}
	return e.page(r, items, size)
}

// deleteMachines lowers the count, and neither cordons nor drains.
func (e *emulator) deleteMachines(r *call) reply {
	if refusal, refused := r.blocked(); refused {
		return refusal
	}
	var body struct {
		Names []string `json:"machineNames"`
	}
	if err := json.Unmarshal(r.body, &body); err != nil {
		return faultf("InvalidRequestContent", "The request content is not valid: %v.", err).fromARM(http.StatusBadRequest)
	}
	p := r.pool
	named := slices.DeleteFunc(p.staying(), func(m *machine) bool { return !slices.Contains(body.Names, m.ID) })
	switch {
	case len(named) == 0 || len(named) != len(body.Names):
		return invalid("Cannot find any valid machines to delete. Please check your input machine names.").fromAKS(http.StatusBadRequest)
	case p.AutoScaling:
		return faultf("OperationNotAllowed", "Cannot delete machines of agent pool %s while its cluster autoscaler is enabled.", p.name).fromAKS(http.StatusBadRequest)
	case p.Mode == system && len(named) == len(p.staying()):
		return invalid("Cannot delete every machine of system agent pool %s.", p.name).fromAKS(http.StatusBadRequest)
	case p.Mode == system && len(p.staying())-len(named) < p.cluster.leastSystemCount():
		return invalid("System agent pool %s must keep at least %d nodes.", p.name, p.cluster.leastSystemCount()).fromAKS(http.StatusBadRequest)
	case p.Mode == system && p.cluster.extras.AddOnsMustBeWhole:
		if f := p.cluster.checkAddOnsWhole(r.Context()); f != nil {
			return f.fromAKS(http.StatusBadRequest)
		}
	}
	return e.begin(p, deletingMachines, func(ctx context.Context, _ *pool) *fault {
		if p.Mode == system {
			if f := p.cluster.checkAddOnBudgets(ctx, named); f != nil {
				return f
			}
		}
		e.mu.Lock()
		// A roll that stopped may leave surge machines, which the count never included.
		p.Count = new(max(*p.Count-len(named), min(*p.Count, len(p.staying())-len(named))))
		e.mu.Unlock()
		return terminate(ctx, named)
	})
}

func terminate(ctx context.Context, machines []*machine) *fault {
	for _, m := range machines {
		m.Terminate()
	}
	for _, m := range machines {
		select {
		case <-m.Gone():
		case <-ctx.Done():
			return interrupted(ctx.Err())
		}
	}
	return nil
}
