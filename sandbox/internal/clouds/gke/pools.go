package gke

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/poolroll/poolroll/sandbox/internal/cloud"
	"github.com/poolroll/poolroll/sandbox/internal/spec"
)

// pool is a node pool and its instance groups, one for each zone.
type pool struct {
	nodePool
	groups []*group
	// upgrade is nil unless a blue-green upgrade is unfinished.
	upgrade *blueGreen
	// resumed is set once an auto-upgrade has resumed one, which it does once.
	resumed bool
}

func (p *pool) machines() []*cloud.Machine {
	var machines []*cloud.Machine
	for _, i := range membersOf(p.allGroups()) {
		if i.machine != nil {
			machines = append(machines, i.machine)
		}
	}
	return machines
}

func (c *cluster) findPool(name string) *pool {
	for _, p := range c.pools {
		if p.Name == name {
			return p
		}
	}
	return nil
}

func (c *cluster) pool(r call) (*pool, *refusal) {
	if p := c.findPool(r.PathValue("pool")); p != nil {
		return p, nil
	}
	return nil, notFound("Not found: node pool %q not found.", r.PathValue("pool"))
}

// poolToChange also decodes the request, if the call has one.
func (c *cluster) poolToChange(r call, request any) (*pool, *refusal) {
	if c.autopilot {
		return nil, autopilotRefusal()
	}
	if request != nil {
		if refused := r.decode(request); refused != nil {
			return nil, refused
		}
	}
	return c.pool(r)
}

func autopilotRefusal() *refusal {
	return invalid("Autopilot node pools cannot be accessed or modified.")
}

func (c *cluster) getPool(r call) (any, *refusal) {
	p, refused := c.pool(r)
	if refused != nil {
		return nil, refused
	}
	return p.shownTo(r), nil
}

func (c *cluster) listPools(r call) (any, *refusal) {
	return map[string][]nodePool{"nodePools": c.poolsShownTo(r)}, nil
}

func (c *cluster) createPool(r call) (any, *refusal) {
	const kind = "CREATE_NODE_POOL"
	var request struct {
		Parent   string   `json:"parent"`
		NodePool nodePool `json:"nodePool"`
	}
	if c.autopilot {
		return nil, autopilotRefusal()
	}
	if refused := r.decode(&request); refused != nil {
		return nil, refused
	}
	definition := request.NodePool
	version, badVersion := c.nodeVersion(definition.Version)
	badDefinition := cmp.Or(c.admit(&definition), c.checkRequest(&definition))
	if refused := cmp.Or(badDefinition, badVersion, c.checkManagement(*definition.Management), c.makeRoom(kind, nil)); refused != nil {
		return nil, refused
	}
	if c.CanLaunch(definition.InitialNodeCount*len(definition.Locations), 0) != nil {
		return nil, refuse(http.StatusForbidden, "PERMISSION_DENIED", "forbidden", "Insufficient regional quota to satisfy request: %s", quotaMessage)
	}
	definition.Version = version
	c.fillIn(&definition)
	if !c.hidesImages {
		definition.Config.NodeImage = cmp.Or(definition.Config.NodeImage, definition.Config.stockImage(version))
	}
	p := c.addPool(definition)
	return c.begin(kind, p, func(ctx context.Context) error { return c.level(ctx, p, p.InitialNodeCount) })
}

// admit checks a new pool, and fills in its defaults.
func (c *cluster) admit(p *nodePool) *refusal {
	p.Management = cmp.Or(p.Management, &management{AutoUpgrade: true, AutoRepair: true})
	if !resourceName.MatchString(p.Name) {
		return invalid("Node_pool.name must be at most 40 lowercase letters, digits and hyphens, and start with a letter.")
	}
	if c.findPool(p.Name) != nil {
		return refuse(http.StatusConflict, "ALREADY_EXISTS", "alreadyExists", "Already exists: node pool %q.", p.Name)
	}
	if p.Maintenance.Exclusion.Enabled && c.channel == "" {
		return invalid("Node_pool.maintenance_policy needs a cluster with a release channel.")
	}
	if len(p.Locations) == 0 {
		p.Locations = slices.DeleteFunc(slices.Clone(zones[:spec.MaxZones]), func(zone string) bool { return !strings.HasPrefix(zone, c.location) })
	}
	for i, zone := range p.Locations {
		if !slices.Contains(zones, zone) || slices.Contains(p.Locations[:i], zone) {
			return invalid("Location %q is not a zone of %s, or is listed twice.", zone, region)
		}
	}
	if s := p.UpgradeSettings; s.MaxSurge == 0 && s.MaxUnavailable == 0 && s.surges() {
		p.UpgradeSettings.MaxSurge = 1
	}
	image, badImage := imageType(p.Config.ImageType)
	p.Config.ImageType, p.Config.MachineType = image, cmp.Or(p.Config.MachineType, "e2-standard-2")
	return cmp.Or(badImage, checkLabels(p.Config.ResourceLabels), p.Autoscaling.admit(), p.UpgradeSettings.admit(),
		p.UpgradeSettings.checkAutoscaler(p.Autoscaling))
}

// checkRequest refuses what a reply may have, and a request may not.
func (c *cluster) checkRequest(p *nodePool) *refusal {
	if field := reservedField(p); field != "" {
		return invalid("Node_pool.%s is set by GKE and must not be given.", field)
	}
	if p.NetworkConfig["podIpv4CidrBlock"] != nil && string(p.NetworkConfig["createPodRange"]) != "true" {
		return invalid("Node_pool.network_config.pod_ipv4_cidr_block applies only with create_pod_range.")
	}
	for key := range p.Config.Labels {
		if c.reservedLabels && strings.Contains(key, "kubernetes.io/") {
			return invalid("Applying kubernetes label is not allowed: %s.", key)
		}
	}
	return cmp.Or(p.Config.checkSpelling(), checkTaints(slices.Concat(p.Config.Taints, c.listedTaints(&p.Config))))
}

// reservedField names a field of a new pool that only GKE may set, if there is one.
func reservedField(p *nodePool) string {
	_, gvisorLabel := p.Config.Labels[gvisorKey]
	set := map[string]bool{
		"selfLink":                   p.SelfLink != "",
		"instanceGroupUrls":          p.InstanceGroupURLs != nil,
		"status":                     p.Status != "",
		"conditions":                 p.Conditions != nil,
		"podIpv4CidrSize":            p.PodIPv4CIDRSize != 0,
		"etag":                       p.Etag != "",
		"config.effectiveCgroupMode": p.Config.EffectiveCgroupMode != "",
		"config.labels." + gvisorKey: gvisorLabel,
		"config.nodeImageConfig":     p.Config.NodeImage != nil && !p.Config.customImage(),
		"kubeletCertInfo":            p.KubeletCertInfo != nil,
	}
	set["maintenancePolicy.exclusionUntilEndOfSupport.startTime"] = p.Maintenance.Exclusion.StartTime != ""
	set["maintenancePolicy.exclusionUntilEndOfSupport.endTime"] = p.Maintenance.Exclusion.EndTime != ""
	set["statusMessage"], set["updateInfo"] = p.Other["statusMessage"] != nil, p.UpdateInfo != nil
	for _, field := range []string{"podIpv4RangeUtilization", "networkTierConfig"} {
		set["networkConfig."+field] = p.NetworkConfig[field] != nil
	}
	for key := range p.Config.ResourceLabels {
		set["config.resourceLabels."+key] = strings.HasPrefix(key, "goog-gke")
	}
	for _, field := range slices.Sorted(maps.Keys(set)) {
		if set[field] {
			return field
		}
	}
	return ""
}

// addPool adds what GKE adds to an admitted pool, and its empty instance groups.
func (c *cluster) addPool(definition nodePool) *pool {
	p := &pool{nodePool: definition}
	p.SelfLink, p.Status, p.Etag = c.link(c.project)+"/nodePools/"+p.Name, "PROVISIONING", randomHex()
	p.PodIPv4CIDRSize = cmp.Or(p.PodIPv4CIDRSize, 24)
	if !p.Config.windows() {
		p.Config.EffectiveCgroupMode = cmp.Or(p.Config.EffectiveCgroupMode, "EFFECTIVE_CGROUP_MODE_V2")
	}
	p.renewCertificate()
	p.NetworkConfig = with(fields{
		"podIpv4CidrBlock":        c.podBlock(p.NetworkConfig["podRange"]),
		"podIpv4RangeUtilization": json.RawMessage(`0.0059`),
		"networkTierConfig":       json.RawMessage(`{"networkTier":"NETWORK_TIER_DEFAULT"}`),
	}, p.NetworkConfig)
	delete(p.NetworkConfig, "createPodRange")
	if own := &p.Maintenance.Exclusion; own.Enabled {
		own.StartTime, own.EndTime = timestamp(), time.Now().UTC().AddDate(1, 0, 0).Format(time.RFC3339)
	}
	p.setResourceLabels(p.Config.ResourceLabels)
	if p.Config.SandboxConfig != nil {
		p.Config.Labels = with(p.Config.Labels, map[string]string{gvisorKey: "gvisor"})
	}
	c.setTaints(&p.Config, p.Config.Taints)
	p.groups = c.newGroups(p)
	c.renewTemplates(p)
	c.pools = append(c.pools, p)
	return p
}

// newGroups have no template yet.
func (c *cluster) newGroups(p *pool) (groups []*group) {
	for _, zone := range p.Locations {
		g := &group{pool: p, zone: zone, baseName: fmt.Sprintf("gke-%.20s-%.20s-%s", c.Spec.Name, p.Name, randomHex())}
		g.zoneLink = fmt.Sprintf("%s/projects/%s/zones/%s", computeRoot, c.project, zone)
		groups = append(groups, g)
	}
	return groups
}

// podBlock returns the addresses of a pod range.
func (c *cluster) podBlock(podRange json.RawMessage) json.RawMessage {
	for _, p := range c.pools {
		if string(p.NetworkConfig["podRange"]) == string(podRange) {
			return p.NetworkConfig["podIpv4CidrBlock"]
		}
	}
	return json.RawMessage(`"` + podAddresses + `"`)
}

func (p *pool) setResourceLabels(labels map[string]string) {
	model := "on-demand"
	if p.Config.Spot {
		model = "spot"
	}
	p.Config.ResourceLabels = with(labels, map[string]string{"goog-gke-node-pool-provisioning-model": model})
	for _, accelerator := range p.Config.Accelerators {
		p.Config.ResourceLabels["goog-gke-accelerator-type"] = strings.Trim(string(accelerator["acceleratorType"]), `"`)
	}
}

// with returns a copy of base that also has more.
func with[M ~map[string]V, V any](base, more M) M {
	all := M{}
	maps.Copy(all, base)
	maps.Copy(all, more)
	return all
}

// deletePool ignores disruption budgets, unless the pool opts in to them.
func (c *cluster) deletePool(r call) (any, *refusal) {
	p, refused := c.poolToChange(r, nil)
	if refused != nil {
		return nil, refused
	}
	return c.begin("DELETE_NODE_POOL", p, func(ctx context.Context) error {
		var all []*instance
		c.locked(func() {
			p.Status = "STOPPING"
			all = membersOf(p.allGroups())
		})
		if err := c.retire(ctx, all, string(p.NodeDrainConfig["respectPdbDuringNodePoolDeletion"]) == "true"); err != nil {
			return err
		}
		c.locked(func() { c.pools = slices.DeleteFunc(c.pools, func(other *pool) bool { return other == p }) })
		return nil
	})
}
