package eks

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"
)

type update struct {
	ID        string        `json:"id"`
	Type      string        `json:"type"`
	Status    string        `json:"status"`
	CreatedAt float64       `json:"createdAt"`
	Errors    []updateError `json:"errors"`
	Params    []updateParam `json:"params,omitempty"`
}

type updateParam struct {
	Type  string `json:"type"`
	Value string `json:"value"`
}

type updateError struct {
	Code    string `json:"errorCode"`
	Message string `json:"errorMessage"`
}

type updateConfig struct {
	MaxUnavailable int    `json:"maxUnavailable,omitempty"`
	Percentage     int    `json:"maxUnavailablePercentage,omitempty"`
	Strategy       string `json:"updateStrategy,omitempty"`
	// FutureSetting stands for a nested field that is newer than the caller's SDK.
	FutureSetting string `json:"futureSetting,omitempty"`
}

func (c updateConfig) check() *apiError {
	if min(c.MaxUnavailable, c.Percentage) != 0 || max(c.MaxUnavailable, c.Percentage) > 100 || !slices.Contains([]string{"", "DEFAULT", "MINIMAL"}, c.Strategy) {
		return invalidParameter("updateConfig takes one of maxUnavailable and maxUnavailablePercentage, from 1 to 100, and a strategy of DEFAULT or MINIMAL.")
	}
	return nil
}

func (n *nodegroup) requireActive() *apiError {
	if n.Status != statusActive {
		return inUse("Nodegroup cannot be updated as it is currently not in Active State")
	}
	return nil
}

// begin answers a call with the update that it starts.
func (r *region) begin(n *nodegroup, kind string, work func() *updateError, params ...updateParam) (any, *apiError) {
	return map[string]*update{"update": r.startUpdate(n, kind, work, params...)}, nil
}

// startUpdate runs work as the node group's one update. Even a failed one leaves the group ACTIVE.
func (r *region) startUpdate(n *nodegroup, kind string, work func() *updateError, params ...updateParam) *update {
	u := newUpdate(kind, params...)
	n.Status, n.updates = statusUpdating, append(n.updates, u)
	go func() {
		if !r.pause(20 * time.Second) {
			return
		}
		failure := work()
		r.locked(func() {
			n.Status = statusActive
			u.end(failure)
		})
	}()
	return u
}

func (r *region) updateConfig(n *nodegroup, c restCall) (any, *apiError) {
	// What the request leaves out of scalingConfig stays, a stale desiredSize too.
	request := struct {
		ScalingConfig scalingConfig
		UpdateConfig  *updateConfig
		Labels        struct {
			AddOrUpdateLabels map[string]string
			RemoveLabels      []string
		}
	}{ScalingConfig: n.Scaling}
	var sent struct{ ScalingConfig struct{ DesiredSize *int } }
	if refusal := cmp.Or(n.requireActive(), c.decode(&request), c.decode(&sent)); refusal != nil {
		return nil, refusal
	}
	scaling, settings := request.ScalingConfig, *cmp.Or(request.UpdateConfig, &n.UpdateConfig)
	settings.Strategy, settings.FutureSetting = cmp.Or(settings.Strategy, n.UpdateConfig.Strategy), n.UpdateConfig.FutureSetting
	if settings.MaxUnavailable+settings.Percentage == 0 {
		return nil, invalidParameter("updateConfig needs maxUnavailable or maxUnavailablePercentage.")
	}
	if refusal := cmp.Or(scaling.check(), settings.check()); refusal != nil {
		return nil, refusal
	}
	return r.begin(n, "ConfigUpdate", func() *updateError {
		r.locked(func() {
			g := n.group
			if sent.ScalingConfig.DesiredSize != nil {
				g.DesiredCapacity = scaling.Desired
			}
			g.MinSize, g.MaxSize, g.DesiredCapacity = scaling.Min, scaling.Max, max(min(g.DesiredCapacity, scaling.Max), scaling.Min)
			labels := map[string]string{}
			maps.Copy(labels, n.Labels)
			maps.Copy(labels, request.Labels.AddOrUpdateLabels)
			maps.DeleteFunc(labels, func(key, _ string) bool { return slices.Contains(request.Labels.RemoveLabels, key) })
			n.Scaling, n.UpdateConfig, n.Labels = scaling, settings, labels
		})
		r.lookForStrays(n)
		return nil
	})
}

func (r *region) updateVersion(n *nodegroup, c restCall) (any, *apiError) {
	var request struct {
		Version, ReleaseVersion string
		LaunchTemplate          *ownTemplate
		Force                   bool
	}
	if refusal := cmp.Or(n.requireActive(), c.decode(&request)); refusal != nil {
		return nil, refusal
	}
	own, refusal := r.ownVersion(request.LaunchTemplate)
	if refusal != nil {
		return nil, refusal
	}
	release := n.image
	switch custom := n.AMIType == amiCustom; {
	case own.Number != 0 && (n.LaunchTemplate == nil || n.LaunchTemplate.ID != own.TemplateID):
		return nil, invalidParameter("The launch template must be the one that the node group was created with.")
	case custom && request.Version+request.ReleaseVersion != "":
		return nil, invalidParameter("You cannot specify version or releaseVersion for a node group with a custom AMI.")
	case custom && own.Number != 0:
		release = imageByID(own.Data.ImageID)
	case !custom:
		release = imageOf(n.AMIType, cmp.Or(request.Version, r.cluster.Minor()), request.ReleaseVersion)
		if release != nil && release.minor > r.cluster.Minor() {
			return nil, invalidParameter("Nodegroup Kubernetes version should be equal to Cluster kubernetes version %s", r.cluster.Minor())
		}
		if release != nil && !r.mayTake(n, release) {
			return nil, invalidParameter("You cannot roll back a node group to an earlier Kubernetes version or AMI version.")
		}
	}
	if release == nil {
		return nil, invalidParameter("Requested release version %q is not valid for Kubernetes version %q.", request.ReleaseVersion, request.Version)
	}
	params := []updateParam{{"Version", release.minor}, {"ReleaseVersion", release.release}}
	if own.Number != 0 {
		params = []updateParam{{"LaunchTemplateName", own.TemplateName}, {"LaunchTemplateVersion", strconv.Itoa(own.Number)}}
	}
	for prefix, left := range r.failUpdates {
		if left == 0 || !strings.HasPrefix(n.Name, prefix) {
			continue
		}
		r.failUpdates[prefix]--
		return r.begin(n, "VersionUpdate", func() *updateError { return &updateError{"Unknown", "The update could not be completed."} }, params...)
	}
	return r.begin(n, "VersionUpdate", func() *updateError { return r.roll(n, release, own, request.Force) }, params...)
}

// updatesOf returns those of the node group or add-on that a call names, or else the cluster's own.
func (r *region) updatesOf(c restCall) ([]*update, *apiError) {
	if name := c.FormValue("nodegroupName"); name != "" {
		if r.nodegroups[name] == nil {
			return nil, notFound("No node group found for name: %s.", name)
		}
		return r.nodegroups[name].updates, nil
	}
	if name := c.FormValue("addonName"); name != "" {
		a, refusal := r.addOnNamed(name)
		if refusal != nil {
			return nil, refusal
		}
		return a.updates, nil
	}
	return append([]*update{r.firstUpgrade()}, r.plane.upgrades...), nil
}

func (r *region) listUpdates(c restCall) (any, *apiError) {
	updates, refusal := r.updatesOf(c)
	if refusal != nil {
		return nil, refusal
	}
	var ids []string
	for _, u := range updates {
		ids = append(ids, u.ID)
	}
	slices.Sort(ids) // EKS promises no order
	ids, next, refusal := pageByKey(ids, itself, c.FormValue("nextToken"), c.FormValue("maxResults"), shortPage)
	return listing("updateIds", ids, next), refusal
}

func (r *region) describeUpdate(c restCall) (any, *apiError) {
	updates, refusal := r.updatesOf(c)
	if u := find(updates, func(u *update) bool { return u.ID == c.PathValue("id") }); u != nil {
		return map[string]*update{"update": u}, nil
	}
	return nil, cmp.Or(refusal, notFound("No update found for ID: %s", c.PathValue("id")))
}
