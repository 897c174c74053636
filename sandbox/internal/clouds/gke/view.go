package gke

import (
	"encoding/base64"
	"slices"
)

// clusterView is the GKE API's Cluster.
type clusterView struct {
	Name                  string            `json:"name"`
	ID                    string            `json:"id"`
	Location              string            `json:"location"`
	Zone                  string            `json:"zone"`
	SelfLink              string            `json:"selfLink"`
	Status                string            `json:"status"`
	Endpoint              string            `json:"endpoint"`
	Endpoints             endpointsConfig   `json:"controlPlaneEndpointsConfig"`
	MasterAuth            fields            `json:"masterAuth"`
	InitialClusterVersion string            `json:"initialClusterVersion"`
	CurrentMasterVersion  string            `json:"currentMasterVersion"`
	ReleaseChannel        releaseChannel    `json:"releaseChannel"`
	Autopilot             map[string]bool   `json:"autopilot"`
	ResourceLabels        map[string]string `json:"resourceLabels,omitempty"`
	LabelFingerprint      string            `json:"labelFingerprint"`
	NodePools             []nodePool        `json:"nodePools,omitempty"`
	MaintenancePolicy     maintenancePolicy `json:"maintenancePolicy"`
	EmulatedVersion       string            `json:"currentEmulatedVersion,omitempty"`
	UpgradeCap            *upgradeCap       `json:"nodePoolUpgradeConcurrencyConfig,omitempty"`

	// GKE derives these from the pools.
	Locations          []string    `json:"locations,omitempty"`
	InstanceGroupURLs  []string    `json:"instanceGroupUrls,omitempty"`
	CurrentNodeCount   int         `json:"currentNodeCount,omitempty"`
	CurrentNodeVersion string      `json:"currentNodeVersion,omitempty"`
	NodeConfig         *nodeConfig `json:"nodeConfig,omitempty"`

	other fields
}

func (v clusterView) MarshalJSON() ([]byte, error) {
	type plain clusterView
	return encodeOpen(plain(v), v.other)
}

type releaseChannel struct {
	Channel string `json:"channel,omitempty"`
}

func (c *cluster) get(r call) (any, *refusal) { return c.view(r), nil }

func (c *cluster) list(r call) (any, *refusal) {
	return map[string][]clusterView{"clusters": {c.view(r)}}, nil
}

func (c *cluster) view(r call) clusterView {
	view := clusterView{
		Name: c.Spec.Name, ID: c.id, Location: c.location, Zone: c.location, SelfLink: c.link(c.project), Status: "RUNNING",
		MasterAuth:            fieldsOf(`{"clusterCaCertificate": %q, "clientCertificateConfig": {}}`, base64.StdEncoding.EncodeToString(c.APIServer.CA)),
		InitialClusterVersion: c.firstVersion(), CurrentMasterVersion: c.version(),
		ReleaseChannel: releaseChannel{c.channel},
		Autopilot:      map[string]bool{"enabled": c.autopilot},
		ResourceLabels: c.labels, LabelFingerprint: c.fingerprint, NodePools: c.poolsShownTo(r),
		other: c.ordinarySettings(r),
	}
	view.Endpoint, view.Endpoints = c.endpoints()
	view.MaintenancePolicy, view.EmulatedVersion = c.maintenance, c.emulated
	if len(c.unfinished()) > 0 {
		view.Status = "RECONCILING"
	}
	if r.beta() && c.upgradeCap != 0 {
		view.UpgradeCap = &upgradeCap{c.upgradeCap}
	}
	for _, p := range c.pools {
		view.InstanceGroupURLs = append(view.InstanceGroupURLs, linksOf(p.allGroups())...)
		view.CurrentNodeCount += len(p.machines())
	}
	if len(view.NodePools) > 0 {
		first := view.NodePools[0]
		view.Locations, view.CurrentNodeVersion, view.NodeConfig = slices.Clone(first.Locations), first.Version, &first.Config
	}
	return view
}

func (c *cluster) poolsShownTo(r call) []nodePool {
	var pools []nodePool
	for _, p := range c.pools {
		pools = append(pools, p.shownTo(r))
	}
	return pools
}
