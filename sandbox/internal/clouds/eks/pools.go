package eks

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"strconv"
	"strings"

	"github.com/poolroll/poolroll/sandbox/internal/cloud"
	"github.com/poolroll/poolroll/sandbox/internal/spec"
)

// extras is a pool's eks block in the sandbox file.
type extras struct {
	clusterSettings

	// Min and Max default to the pool's size.
	Min *int `json:"min"`
	Max *int `json:"max"`
	// Version is the minor to start at, on the older of its two images.
	Version string            `json:"version"`
	AMIType string            `json:"amiType"`
	Labels  map[string]string `json:"labels"`
	Taints  []taint           `json:"taints"`
	// Latest starts on the newer image instead.
	Latest bool `json:"latest"`
	// Outdated is how many machines run the minor before the group's own.
	Outdated int `json:"outdated"`
	// Template names a launch template. Pools that give the same name share it.
	Template string `json:"template"`
	// Mixed gives the pool two instance types.
	Mixed bool `json:"mixed"`

	// These go on the Auto Scaling group.
	AutoScalingGroup    json.RawMessage `json:"autoScalingGroup"`
	FutureSetting       string          `json:"futureSetting"`
	TargetGroups        []string        `json:"targetGroups"`
	Hooks               []string        `json:"hooks"`
	Policies            []string        `json:"policies"`
	Suspended           []string        `json:"suspended"`
	Protected           bool            `json:"protected"`
	WarmPool            bool            `json:"warmPool"`
	Topics              []string        `json:"topics"`
	Metrics             []string        `json:"metrics"`
	MaxInstanceLifetime int             `json:"maxInstanceLifetime"`

	// These are for self-managed groups only.
	TemplateVersion     string `json:"templateVersion"`
	Autoscaled          bool   `json:"autoscaled"`
	Weighted            bool   `json:"weighted"`
	LaunchConfiguration bool   `json:"launchConfiguration"`

	// These are for managed groups only.
	Spot         bool            `json:"spot"`
	Nodegroup    json.RawMessage `json:"nodegroup"`
	Degraded     bool            `json:"degraded"`
	FailUpdates  int             `json:"failUpdates"`
	UpdateConfig updateConfig    `json:"updateConfig"`
	Rollback     rollbackRule    `json:"rollback"`
}

// startingPool is a pool of the sandbox file with its defaults filled in.
type startingPool struct {
	spec.Pool
	extras
	scaling scalingConfig
	image   *image
	// earlier is the image of the outdated machines.
	earlier *image
	subnets []string
	types   []string
	// given is the node group that the pool's block describes.
	given nodegroupSpec
}

func (r *region) addPool(pool spec.Pool) error {
	p := startingPool{Pool: pool, extras: extras{AMIType: amiAL2023}}
	if err := pool.Extras(&p.extras); err != nil {
		return err
	}
	if err := p.readNodegroup(); err != nil {
		return fmt.Errorf("pool %q: eks: nodegroup: %w", pool.Name, err)
	}
	if p.AMIType == amiAL2 {
		p.Version = cmp.Or(p.Version, oldestMinor)
	}
	p.Version = cmp.Or(p.Version, r.cluster.PoolMinor())
	p.scaling = scalingConfig{*cmp.Or(p.Min, &pool.Nodes), *cmp.Or(p.Max, new(max(pool.Nodes, 1))), pool.Nodes}
	p.image = find(catalog, func(i *image) bool { return i.amiType == p.AMIType && i.minor == p.Version && i.latest == p.Latest })
	for _, i := range catalog {
		if i.amiType == p.AMIType && i.minor < p.Version && !i.latest {
			p.earlier = i
		}
	}
	for _, zone := range pool.ZoneNumbers() {
		p.subnets = append(p.subnets, subnetID(zone))
	}
	p.types = []string{instanceType("m5", pool.CPU)}
	if p.Mixed || p.Weighted {
		p.types = append(p.types, instanceType("m6i", pool.CPU))
	}
	if err := r.startPool(p); err != nil {
		return fmt.Errorf("pool %q: %w", pool.Name, err)
	}
	return nil
}

func (r *region) startPool(p startingPool) error {
	build := r.startManaged
	switch {
	case p.image == nil:
		return fmt.Errorf("eks: there is no %s image for %s: use %s at 1.32 to %s, or %s at 1.32",
			p.AMIType, p.Version, strings.Join(currentTypes, ", "), cloud.ControlPlaneMinor, amiAL2)
	case p.Version > r.cluster.Minor():
		return fmt.Errorf("eks: version: %s is ahead of the control plane's %s", p.Version, r.cluster.Minor())
	case p.scaling.Min > p.Nodes || p.scaling.Max < p.Nodes:
		return errors.New("eks: nodes must be between min and max")
	case p.SelfManaged && (p.Spot || p.Nodegroup != nil || p.Degraded || p.Rollback != "" || p.FailUpdates != 0 || p.UpdateConfig != updateConfig{}):
		return errors.New("eks: spot, nodegroup, degraded, rollback, updateConfig and failUpdates are for managed pools: remove them, or selfManaged")
	case !p.SelfManaged && (p.TemplateVersion != "" || p.Autoscaled || p.Weighted || p.LaunchConfiguration):
		return errors.New("eks: templateVersion, autoscaled, weighted and launchConfiguration need selfManaged: true")
	case p.Outdated < 0 || p.Outdated > p.Nodes || p.Outdated > 0 && p.earlier == nil:
		return errors.New("eks: outdated must be from 0 to nodes, and needs a version above 1.32")
	case p.SelfManaged:
		build = r.startSelfManaged
	}
	g, err := build(p)
	if err != nil {
		return err
	}
	g.TargetGroupARNs, g.policies, g.NewInstancesProtectedFromScaleIn = p.TargetGroups, p.Policies, p.Protected
	for _, name := range p.Hooks {
		g.hooks = append(g.hooks, g.newHook(name, onTerminate, 30))
	}
	for _, topic := range p.Topics {
		g.notify(topic, "autoscaling:EC2_INSTANCE_LAUNCH", "autoscaling:EC2_INSTANCE_LAUNCH_ERROR", "autoscaling:EC2_INSTANCE_TERMINATE")
	}
	g.collect(p.Metrics)
	if p.MaxInstanceLifetime != 0 {
		g.Inert = g.Inert.with(inert{newField("MaxInstanceLifetime", strconv.Itoa(p.MaxInstanceLifetime), nil)})
	}
	if p.Degraded {
		g.launchFailure = "Could not launch On-Demand Instances. InsufficientInstanceCapacity. Launching EC2 instance failed."
	}
	if p.LaunchConfiguration {
		g.LaunchConfigurationName = p.Name
	}
	if p.WarmPool {
		g.WarmPool = &warmPool{"Stopped"}
	}
	if len(p.Suspended) > 0 {
		if refusal := g.setSuspended(p.Suspended, true); refusal != nil {
			return errors.New("eks: " + refusal.message)
		}
	}
	if err := r.layGroup(g, p.AutoScalingGroup); err != nil {
		return fmt.Errorf("eks: autoScalingGroup: %w", err)
	}
	for i := range p.Nodes {
		var earlier *image
		if i < p.Outdated {
			earlier = p.earlier
		}
		if err := r.launch(g, p.Zone(i), earlier); err != nil {
			return err
		}
	}
	return nil
}

func (r *region) startTemplate(p startingPool, data templateData) *launchTemplate {
	name := cmp.Or(p.Template, p.Name)
	if shared := find(r.templates, func(t *launchTemplate) bool { return t.name == name }); shared != nil {
		return shared
	}
	return r.newTemplate(name, data)
}

func (r *region) userData(p startingPool) (string, error) {
	text, err := json.Marshal(nodeConfig{r.cluster.Spec.Name, p.Labels, p.Taints})
	return base64.StdEncoding.EncodeToString(text), err
}

func (r *region) startSelfManaged(p startingPool) (*scalingGroup, error) {
	cluster := r.ClusterName
	userData, err := r.userData(p)
	if err != nil {
		return nil, err
	}
	profile := &instanceProfile{ARN: iamARN(r.Account, "instance-profile/"+cluster+"-nodes")}
	t := r.startTemplate(p, templateData{ImageID: p.image.ID, InstanceType: p.types[0], UserData: userData, Profile: profile})
	ref := templateRef{t.id, t.name, cmp.Or(p.TemplateVersion, "1")}
	if _, refusal := t.version(ref.Version); refusal != nil {
		return nil, errors.New(`eks: templateVersion must be "1", $Latest or $Default`)
	}
	g := r.addGroup(p.Name, groupSettings{
		MinSize: p.scaling.Min, MaxSize: p.scaling.Max, DesiredCapacity: p.Nodes, DefaultCooldown: 300,
		VPCZoneIdentifier: strings.Join(p.subnets, ","), LaunchTemplate: &ref,
	})
	if len(p.types) > 1 {
		g.LaunchTemplate, g.MixedInstancesPolicy = nil, newMixedPolicy(ref, p.types, form{"OnDemandPercentageAboveBaseCapacity": {"50"}})
	}
	g.FutureSetting = p.FutureSetting
	if p.Weighted {
		g.MixedInstancesPolicy.Overrides[1].WeightedCapacity = "2"
	}
	if p.Autoscaled {
		g.tag("k8s.io/cluster-autoscaler/"+cluster, "owned")
		g.tag(discoveryTag, "true")
	}
	g.tag("kubernetes.io/cluster/"+cluster, "owned")
	return g, nil
}

func (r *region) startManaged(p startingPool) (*scalingGroup, error) {
	s := nodegroupSpec{
		Name: p.Name, Scaling: p.scaling, Subnets: p.subnets, InstanceTypes: p.types, Labels: p.Labels, Taints: p.Taints,
		NodeRole: iamARN(r.Account, "role/"+r.ClusterName+"-nodes"), FutureSetting: p.FutureSetting,
	}
	s.UpdateConfig = p.UpdateConfig
	s.UpdateConfig.FutureSetting = p.FutureSetting
	if p.Spot {
		s.CapacityType = "SPOT"
	}
	if p.Nodegroup != nil {
		s = p.asGiven()
	}
	var data templateData
	if p.AMIType == amiCustom {
		userData, err := r.userData(p)
		if err != nil {
			return nil, err
		}
		data.ImageID, data.UserData = p.image.ID, userData
	} else {
		s.AMIType, s.Version, s.ReleaseVersion = p.AMIType, p.Version, p.image.release
	}
	if p.Template != "" || p.AMIType == amiCustom || p.given.LaunchTemplate != nil {
		s.LaunchTemplate = &ownTemplate{ID: r.startTemplate(p, data).id}
	}
	n, refusal := r.addNodegroup(s)
	if refusal != nil {
		return nil, errors.New("eks: " + refusal.message)
	}
	maps.Copy(n.Tags, p.given.Tags)
	r.buildGroup(n)
	n.Status, n.Version, r.failUpdates[p.Name] = statusActive, p.Version, p.FailUpdates
	return n.group, r.setRollbackRule(p.Name, p.Rollback)
}
