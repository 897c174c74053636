package doctor

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	authorizationv1 "k8s.io/api/authorization/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/poolroll/poolroll/internal/rules/spec"
)

// right is one verb on one kind of Kubernetes object.
type right struct {
	object
	verb string
}

// object is what a rule of RBAC is about. An empty namespace or name is all of them.
type object struct {
	group, resource, namespace, name string
	// path is set in their place for what is no resource.
	path string
}

var quotas, limitRanges = object{resource: "resourcequotas"}, object{resource: "limitranges"}

var nodeEvents = object{resource: "events"}

var references = []object{
	{resource: "persistentvolumeclaims"}, {resource: "serviceaccounts"}, {group: "scheduling.k8s.io", resource: "priorityclasses"},
}

// without says what a roll goes on without if it has no right to an object, or "" if it needs one.
func (o object) without() string {
	if o == quotas || o == limitRanges {
		return "the check, before an eviction, that quotas will let the pod come back"
	}
	if o == nodeEvents {
		return "the Events on the Nodes that it changes"
	}
	if slices.Contains(references, o) {
		return "the plan's check that nothing which a pod needs has been deleted"
	}
	return ""
}

// rightsFor returns what rolls with these settings need. A test holds it to the chart's roles.
func rightsFor(all ...spec.Settings) []right {
	var rights []right
	need := func(on object, verbs ...string) {
		for _, verb := range verbs {
			if !slices.Contains(rights, right{on, verb}) {
				rights = append(rights, right{on, verb})
			}
		}
	}
	nodes, pods, deployments := object{resource: "nodes"}, object{resource: "pods"}, object{group: "apps", resource: "deployments"}

	need(object{resource: "namespaces", name: metav1.NamespaceSystem}, "get")
	for _, watched := range []object{
		nodes, pods, {resource: "persistentvolumes"},
		deployments, {group: "apps", resource: "daemonsets"}, {group: "apps", resource: "replicasets"}, {group: "apps", resource: "statefulsets"},
		{group: "policy", resource: "poddisruptionbudgets"}, {group: "storage.k8s.io", resource: "volumeattachments"},
	} {
		need(watched, "list", "watch")
	}
	need(quotas, "list", "watch")
	need(limitRanges, "list", "watch")
	for _, listed := range references {
		need(listed, "list")
	}
	need(object{group: "batch", resource: "cronjobs"}, "list")
	need(object{group: "batch", resource: "jobs"}, "list")
	need(object{group: "admissionregistration.k8s.io", resource: "validatingwebhookconfigurations"}, "list")
	need(object{group: "coordination.k8s.io", resource: "leases", namespace: metav1.NamespaceSystem}, "get", "create", "update", "delete")

	for _, settings := range all {
		if settings.Strategy == spec.Native {
			continue // The cloud drains.
		}
		need(nodes, "get", "patch", "delete")
		need(object{resource: "pods/eviction"}, "create")
		need(nodeEvents, "create")
		if settings.OnDrainTimeout == spec.OnTimeoutForce {
			need(pods, "delete")
		}
		if settings.SecondReplica {
			need(deployments, "get", "patch")
			need(object{group: "autoscaling", resource: "horizontalpodautoscalers"}, "list", "patch")
		}
	}
	return rights
}

func (r right) String() string {
	text := r.verb + " " + r.resource + r.path
	if r.name != "" {
		text += " " + r.name
	}
	if r.namespace != "" {
		text += " in " + r.namespace
	}
	return text
}

func (r right) question() authorizationv1.SelfSubjectAccessReviewSpec {
	if r.path != "" {
		return authorizationv1.SelfSubjectAccessReviewSpec{NonResourceAttributes: &authorizationv1.NonResourceAttributes{Path: r.path, Verb: r.verb}}
	}
	return authorizationv1.SelfSubjectAccessReviewSpec{ResourceAttributes: r.attributes()}
}

func (r right) attributes() *authorizationv1.ResourceAttributes {
	resource, subresource, _ := strings.Cut(r.resource, "/")
	attributes := &authorizationv1.ResourceAttributes{
		Verb: r.verb, Group: r.group, Resource: resource, Subresource: subresource, Namespace: r.namespace, Name: r.name,
	}
	if resource == "namespaces" {
		// The API server takes a namespace to be in itself, so a Role there can grant this too.
		attributes.Namespace = r.name
	}
	return attributes
}

// grant says where to add the rule that gives these verbs.
func (o object) grant(verbs []string) string {
	if o.path != "" {
		return fmt.Sprintf("add to a ClusterRole that is bound to this user: {nonResourceURLs: [%s], verbs: [%s]}", o.path, strings.Join(verbs, ", "))
	}
	role := "a ClusterRole"
	if o.namespace != "" {
		role = "a Role in " + o.namespace
	}
	names := ""
	if o.name != "" {
		names = fmt.Sprintf(" resourceNames: [%s],", o.name)
	}
	return fmt.Sprintf("add to %s that is bound to this user: {apiGroups: [%s], resources: [%s],%s verbs: [%s]}",
		role, cmp.Or(o.group, `""`), o.resource, names, strings.Join(verbs, ", "))
}
