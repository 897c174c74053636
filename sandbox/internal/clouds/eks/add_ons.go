package eks

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/google/uuid"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/version"
)

// addOnSettings are an add-on as it starts.
type addOnSettings struct {
	Name          string `json:"name"`
	Version       string `json:"version"`
	Configuration string `json:"configuration"`
	// Role is the name of its service account's IAM role.
	Role        string `json:"role"`
	PodIdentity bool   `json:"podIdentity"`
	FailUpdates int    `json:"failUpdates"`
}

var usualAddOns = []addOnSettings{{Name: "coredns"}, {Name: "kube-proxy"}, {Name: "vpc-cni"}}

type addOn struct {
	Name    string `json:"addonName"`
	Cluster string `json:"clusterName"`
	ARN     string `json:"addonArn"`
	Status  string `json:"status"`
	Version string `json:"addonVersion"`
	Health  struct {
		Issues []issue `json:"issues"`
	} `json:"health"`
	Configuration string   `json:"configurationValues,omitempty"`
	Role          string   `json:"serviceAccountRoleArn,omitempty"`
	Associations  []string `json:"podIdentityAssociations,omitempty"`

	failUpdates int
	updates     []*update
}

// addControlPlane gives a cluster that has a version the usual add-ons, unless it lists its own.
func (r *region) addControlPlane() error {
	r.plane = controlPlane{
		planeSettings: *cmp.Or(r.ControlPlane, &planeSettings{}), addOns: map[string]*addOn{},
		refresh: insightsRefresh{Status: "COMPLETED", StartedAt: r.created - 60, EndedAt: r.created},
	}
	for name, status := range r.plane.Insights {
		if !slices.Contains(insightStatuses, status) {
			return fmt.Errorf("eks: controlPlane: insights: %q must be one of %s", name, strings.Join(insightStatuses, ", "))
		}
	}
	listed := r.AddOns
	if listed == nil && r.cluster.Spec.Version != "" {
		listed = usualAddOns
	}
	for _, s := range listed {
		if err := r.install(s); err != nil {
			return fmt.Errorf("eks: addOns: %w", err)
		}
	}
	return nil
}

func (r *region) install(s addOnSettings) error {
	a := &addOn{
		Name: s.Name, Cluster: r.ClusterName, ARN: r.arn("eks", "addon/"+r.ClusterName+"/"+s.Name+"/"+uuid.NewString()), Status: statusActive,
		Version: cmp.Or(s.Version, defaultAddOnVersion(s.Name, r.cluster.Minor())), Configuration: s.Configuration, failUpdates: s.FailUpdates,
	}
	a.Health.Issues = []issue{}
	switch _, err := version.ParseSemantic(a.Version); {
	case addOnCatalog[s.Name] == nil:
		return fmt.Errorf("%q must be one of %s", s.Name, strings.Join(slices.Sorted(maps.Keys(addOnCatalog)), ", "))
	case r.plane.addOns[s.Name] != nil:
		return fmt.Errorf("%s is listed twice", s.Name)
	case err != nil:
		return fmt.Errorf("%s needs a version such as %s", s.Name, addOnCatalog[s.Name][0].version)
	}
	if s.Role != "" {
		a.Role = iamARN(r.Account, "role/"+s.Role)
	}
	if s.PodIdentity {
		a.Associations = []string{r.arn("eks", "podidentityassociation/"+r.ClusterName+"/a-"+randomHex(17))}
	}
	r.plane.addOns[s.Name] = a
	return nil
}

func (r *region) addOnNamed(name string) (*addOn, *apiError) {
	if a := r.plane.addOns[name]; a != nil {
		return a, nil
	}
	return nil, notFound("No addon: %s found in cluster: %s", name, r.ClusterName)
}

func (r *region) listAddOns(c restCall) (any, *apiError) {
	names, next, refusal := page(slices.Sorted(maps.Keys(r.plane.addOns)), c.FormValue("nextToken"), c.FormValue("maxResults"), shortPage)
	return listing("addons", names, next), refusal
}

func (r *region) describeAddOn(c restCall) (any, *apiError) {
	a, refusal := r.addOnNamed(c.PathValue("name"))
	return map[string]*addOn{"addon": a}, refusal
}

type addOnRequest struct {
	AddonVersion, ResolveConflicts, ConfigurationValues, ServiceAccountRoleArn string
	// PodIdentityAssociations is nil if it was left out.
	PodIdentityAssociations []json.RawMessage
}

func (r *region) updateAddOn(c restCall) (any, *apiError) {
	var request addOnRequest
	a, refusal := r.addOnNamed(c.PathValue("name"))
	if refusal := cmp.Or(refusal, c.decode(&request), r.plane.requireIdle()); refusal != nil {
		return nil, refusal
	}
	to := cmp.Or(request.AddonVersion, a.Version)
	switch {
	case find(a.updates, (*update).running) != nil:
		return nil, inUse("Addon %s cannot be updated as it is currently in UPDATING state", a.Name)
	case !slices.Contains(addOnVersionsFor(a.Name, r.cluster.Minor()), to):
		return nil, invalidParameter("Addon version specified is not supported")
	case a.Name == "vpc-cni" && !r.plane.AllowCNIJumps && version.MustParseSemantic(to).Minor() > version.MustParseSemantic(a.Version).Minor()+1:
		return nil, invalidParameter("Updating VPC-CNI can only go up or down 1 minor version at a time")
	}
	request.AddonVersion, request.ResolveConflicts = to, cmp.Or(request.ResolveConflicts, "NONE")
	u := newUpdate("AddonUpdate", updateParam{"AddonVersion", to}, updateParam{"ResolveConflicts", request.ResolveConflicts})
	a.Status, a.updates = statusUpdating, append(a.updates, u)
	go r.apply(a, u, request)
	return map[string]*update{"update": u}, nil
}

func (r *region) apply(a *addOn, u *update, request addOnRequest) {
	if !r.pause(time.Minute) {
		return
	}
	var failure *updateError
	if a.Name == "coredns" {
		failure = r.resolveCorefile(request.ResolveConflicts)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if a.failUpdates > 0 {
		a.failUpdates--
		failure = &updateError{"AdmissionRequestDenied", "An admission webhook denied the request."}
	}
	u.end(failure)
	if failure != nil {
		a.Status, a.Health.Issues = "UPDATE_FAILED", []issue{{failure.Code, failure.Message}}
		return
	}
	// EKS drops a role that the request leaves out. Whether it keeps configuration values is not known, so they go too.
	a.Version, a.Role, a.Configuration = request.AddonVersion, request.ServiceAccountRoleArn, request.ConfigurationValues
	a.Status, a.Health.Issues = statusActive, []issue{}
	if request.PodIdentityAssociations != nil && len(request.PodIdentityAssociations) == 0 {
		a.Associations = nil
	}
}

const stockCorefile = ".:53 {\n    kubernetes cluster.local\n    forward . /etc/resolv.conf\n}\n"

// resolveCorefile deals with an owner's edits to CoreDNS's ConfigMap, if the cluster has one.
func (r *region) resolveCorefile(resolution string) *updateError {
	configMaps := r.cluster.Client.CoreV1().ConfigMaps(metav1.NamespaceSystem)
	config, err := configMaps.Get(r.life, "coredns", metav1.GetOptions{})
	switch {
	case apierrors.IsNotFound(err), err == nil && (resolution == "PRESERVE" || config.Data["Corefile"] == stockCorefile):
		return nil
	case err == nil && resolution == "OVERWRITE":
		config.Data = map[string]string{"Corefile": stockCorefile}
		_, err = configMaps.Update(r.life, config, metav1.UpdateOptions{})
	case err == nil:
		return &updateError{"ConfigurationConflict", "Conflicts found when trying to apply: ConfigMap coredns - .data.Corefile"}
	}
	if err != nil {
		return &updateError{"ClusterUnreachable", err.Error()}
	}
	return nil
}
