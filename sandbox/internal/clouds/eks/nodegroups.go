package eks

import (
	"cmp"
	"encoding/json"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"time"

	"github.com/google/uuid"

	corev1 "k8s.io/api/core/v1"
)

// The statuses of a node group.
const (
	statusCreating     = "CREATING"
	statusActive       = "ACTIVE"
	statusUpdating     = "UPDATING"
	statusDegraded     = "DEGRADED"
	statusDeleting     = "DELETING"
	statusCreateFailed = "CREATE_FAILED"
)

const (
	launchFailures      = "AsgInstanceLaunchFailures"
	eksTerminateHook    = "Terminate-LC-Hook"
	discoveryTag        = "k8s.io/cluster-autoscaler/enabled"
	defaultInstanceType = "t3.medium"
	maxNodegroups       = 30
	maxNodes            = 450
	joinLimit           = 15 * time.Minute
	drainLimit          = 15 * time.Minute
)

var nodegroupName = regexp.MustCompile(`^[0-9A-Za-z][0-9A-Za-z_-]{0,62}$`)

// nodegroupSpec is what CreateNodegroup takes.
type nodegroupSpec struct {
	Name           string            `json:"nodegroupName"`
	Version        string            `json:"version"`
	ReleaseVersion string            `json:"releaseVersion"`
	AMIType        string            `json:"amiType"`
	CapacityType   string            `json:"capacityType"`
	Scaling        scalingConfig     `json:"scalingConfig"`
	InstanceTypes  []string          `json:"instanceTypes,omitempty"`
	Subnets        []string          `json:"subnets"`
	NodeRole       string            `json:"nodeRole"`
	Labels         map[string]string `json:"labels"`
	Taints         []taint           `json:"taints,omitempty"`
	Tags           map[string]string `json:"tags"`
	DiskSize       int               `json:"diskSize,omitempty"`
	LaunchTemplate *ownTemplate      `json:"launchTemplate,omitempty"`
	UpdateConfig   updateConfig      `json:"updateConfig"`
	RemoteAccess   json.RawMessage   `json:"remoteAccess,omitempty"`
	NodeRepair     json.RawMessage   `json:"nodeRepairConfig,omitempty"`
	WarmPool       json.RawMessage   `json:"warmPoolConfig,omitempty"`
	// FutureSetting stands for a field that is newer than the caller's SDK.
	FutureSetting string `json:"futureSetting,omitempty"`
}

type scalingConfig struct {
	Min     int `json:"minSize"`
	Max     int `json:"maxSize"`
	Desired int `json:"desiredSize"`
}

type ownTemplate struct {
	ID      string `json:"id"`
	Name    string `json:"name"`
	Version string `json:"version"`
}

type taint struct {
	Key    string `json:"key"`
	Value  string `json:"value,omitempty"`
	Effect string `json:"effect"`
}

var taintEffects = map[string]corev1.TaintEffect{
	"NO_SCHEDULE": corev1.TaintEffectNoSchedule, "NO_EXECUTE": corev1.TaintEffectNoExecute, "PREFER_NO_SCHEDULE": corev1.TaintEffectPreferNoSchedule,
}

type issue struct {
	Code    string `json:"code"`
	Message string `json:"message"`
}

type resourceName struct {
	Name string `json:"name"`
}

type nodegroup struct {
	nodegroupSpec
	ARN        string  `json:"nodegroupArn"`
	Cluster    string  `json:"clusterName"`
	Status     string  `json:"status"`
	CreatedAt  float64 `json:"createdAt"`
	ModifiedAt float64 `json:"modifiedAt"`
	Health     struct {
		Issues []issue `json:"issues"`
	} `json:"health"`
	Resources struct {
		Groups       []resourceName `json:"autoScalingGroups"`
		RemoteAccess string         `json:"remoteAccessSecurityGroup,omitempty"`
	} `json:"resources,omitzero"`

	image *image
	// group is nil at first, and template is EKS's own copy, whose latest version it should use.
	group    *scalingGroup
	template *launchTemplate
	updates  []*update
	// inStep is when desiredSize last agreed with the group.
	inStep time.Time
	// strict refuses new settings while the group is DEGRADED by failed launches. Whether EKS does is not known.
	strict bool
}

// admitsConfig reports whether EKS takes new settings for a DEGRADED node group.
func (n *nodegroup) admitsConfig() bool { return !n.strict && n.admitsVersion() }

// admitsVersion does the same for a version update.
func (n *nodegroup) admitsVersion() bool {
	return !slices.ContainsFunc(n.Health.Issues, func(i issue) bool { return i.Code != launchFailures })
}

func epoch() float64 { return float64(time.Now().UnixMilli()) / 1000 }

func (s scalingConfig) check() *apiError {
	switch {
	case s.Min < 0 || s.Max < 1:
		return invalidParameter("minSize must be at least 0 and maxSize at least 1")
	case s.Min > s.Desired:
		return invalidParameter("Minimum capacity %d can't be greater than desired size %d", s.Min, s.Desired)
	case s.Desired > s.Max:
		return invalidParameter("desired capacity %d can't be greater than max size %d", s.Desired, s.Max)
	case s.Max > maxNodes:
		return badRequest("ResourceLimitExceededException", "maxSize can't be greater than %d", maxNodes)
	}
	return nil
}

func (r *region) createNodegroup(c restCall) (any, *apiError) {
	s := nodegroupSpec{Scaling: scalingConfig{1, 2, 2}}
	if refusal := cmp.Or(c.decode(&s), r.plane.requireIdle()); refusal != nil {
		return nil, refusal
	}
	switch {
	case r.nodegroups[s.Name] != nil:
		return nil, inUse("NodeGroup already exists with name %s and cluster name %s", s.Name, r.ClusterName)
	case len(r.nodegroups) >= maxNodegroups:
		return nil, badRequest("ResourceLimitExceededException", "The cluster already has %d node groups.", maxNodegroups)
	case s.Version != "" && s.Version != r.cluster.Minor():
		return nil, invalidParameter("Nodegroup Kubernetes version should be equal to Cluster kubernetes version %s", r.cluster.Minor())
	}
	n, refusal := r.addNodegroup(s)
	if refusal != nil {
		return nil, refusal
	}
	go r.provision(n)
	return r.describeNodegroup(n, c)
}

// addNodegroup checks a request and fills in its defaults.
func (r *region) addNodegroup(s nodegroupSpec) (*nodegroup, *apiError) {
	switch {
	case !nodegroupName.MatchString(s.Name):
		return nil, invalidParameter("The nodegroup name must be at most 63 letters, digits, hyphens and underscores.")
	case s.NodeRole == "" || zonesOf(s.Subnets) == nil:
		return nil, invalidParameter("A node role and existing subnets are required.")
	case len(s.Tags) > maxTags || !validTags(s.Tags):
		return nil, invalidParameter("The tags are too many or not valid.")
	case slices.ContainsFunc(s.Taints, func(t taint) bool { return taintEffects[t.Effect] == "" }):
		return nil, invalidParameter("A taint's effect is not valid.")
	case s.LaunchTemplate != nil && (s.DiskSize != 0 || s.RemoteAccess != nil):
		return nil, invalidParameter("Disk size and remote access must be specified within the launch template.")
	}
	if refusal := cmp.Or(s.Scaling.check(), s.UpdateConfig.check()); refusal != nil {
		return nil, refusal
	}
	own, refusal := r.ownVersion(s.LaunchTemplate)
	if refusal != nil {
		return nil, refusal
	}
	n := &nodegroup{nodegroupSpec: s, Cluster: r.ClusterName, Status: statusCreating, strict: r.DegradedRefusesUpdates}
	n.CreatedAt = epoch()
	n.ModifiedAt, n.Health.Issues = n.CreatedAt, []issue{}
	switch custom := own.Data.ImageID != ""; {
	case own.Data.InstanceType != "" && len(s.InstanceTypes) > 0:
		return nil, invalidParameter("Cannot specify instance types in both the launch template and the request.")
	case custom && s.AMIType+s.Version+s.ReleaseVersion != "":
		return nil, invalidParameter("You cannot specify amiType, version or releaseVersion when your launch template has an image id.")
	case custom:
		n.AMIType, n.image = amiCustom, imageByID(own.Data.ImageID)
	case s.AMIType != amiCustom:
		n.AMIType = cmp.Or(s.AMIType, amiAL2023)
		n.image = imageOf(n.AMIType, cmp.Or(s.Version, r.cluster.Minor()), s.ReleaseVersion)
	}
	if n.image == nil {
		return nil, invalidParameter("Requested release version %q of %s is not valid for the Kubernetes version.", s.ReleaseVersion, n.AMIType)
	}
	n.Version, n.CapacityType = cmp.Or(s.Version, r.cluster.Minor()), cmp.Or(s.CapacityType, "ON_DEMAND")
	n.ARN = r.arn("eks", "nodegroup/"+n.Cluster+"/"+n.Name+"/"+uuid.NewString())
	n.adopt(n.image, own)
	if s.LaunchTemplate == nil {
		n.DiskSize = cmp.Or(s.DiskSize, 20)
	}
	if s.LaunchTemplate == nil && len(s.InstanceTypes) == 0 {
		n.InstanceTypes = []string{defaultInstanceType}
	}
	if n.Labels == nil {
		n.Labels = map[string]string{}
	}
	if n.Tags == nil {
		n.Tags = map[string]string{}
	}
	if n.UpdateConfig.MaxUnavailable+n.UpdateConfig.Percentage == 0 {
		n.UpdateConfig.MaxUnavailable = 1
	}
	r.nodegroups[n.Name] = n
	return n, nil
}

// ownVersion resolves the owner's launch template, and is zero without one.
func (r *region) ownVersion(named *ownTemplate) (templateVersion, *apiError) {
	if named == nil {
		return templateVersion{}, nil
	}
	version, refusal := r.resolve(named.ID, named.Name, named.Version)
	if refusal != nil {
		return version, invalidParameter("%s", refusal.message)
	}
	return version, nil
}

// adopt makes the description show a release.
func (n *nodegroup) adopt(release *image, own templateVersion) {
	n.image, n.ReleaseVersion = release, release.release
	if n.AMIType != amiCustom {
		n.Version = release.minor
	}
	if own.Number != 0 {
		n.LaunchTemplate = &ownTemplate{own.TemplateID, own.TemplateName, strconv.Itoa(own.Number)}
	}
}

func (n *nodegroup) nodeConfig(i *instance) nodeConfig {
	labels := map[string]string{
		"eks.amazonaws.com/nodegroup": n.Name, "eks.amazonaws.com/nodegroup-image": i.image.ID, "eks.amazonaws.com/capacityType": n.CapacityType,
	}
	if own := n.LaunchTemplate; own != nil {
		labels["eks.amazonaws.com/sourceLaunchTemplateId"], labels["eks.amazonaws.com/sourceLaunchTemplateVersion"] = own.ID, own.Version
	}
	maps.Copy(labels, n.Labels)
	return nodeConfig{Cluster: n.Cluster, Labels: labels, Taints: n.Taints}
}

func (*region) describeNodegroup(n *nodegroup, _ restCall) (any, *apiError) {
	return map[string]*nodegroup{"nodegroup": n}, nil
}
