package journey

import (
	"fmt"
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/poolroll/poolroll/internal/rules/clusterstate"
	"github.com/poolroll/poolroll/internal/rules/runs"
	"github.com/poolroll/poolroll/internal/rules/spec"
)

// addOnOf has the add-on that would manage each of these workloads of kube-system.
var addOnOf = map[string]string{
	"kube-proxy": "kube-proxy", "coredns": "coredns", "aws-node": "vpc-cni",
	"ebs-csi-controller": "aws-ebs-csi-driver", "efs-csi-controller": "aws-efs-csi-driver", "eks-pod-identity-agent": "eks-pod-identity-agent",
}

// SelfManaged reports the copies of add-ons that the cloud does not manage, and a cluster autoscaler, whose minor should be the cluster's.
func SelfManaged(cluster *clusterstate.Snapshot, managed []string, to string) (findings []runs.Finding) {
	examine := func(kind string, meta metav1.ObjectMeta, template corev1.PodTemplateSpec) {
		addOn := addOnOf[meta.Name]
		isCopy := meta.Namespace == metav1.NamespaceSystem && addOn != "" && !slices.Contains(managed, addOn)
		if !isCopy && !clusterstate.RunsAutoscaler(&corev1.Pod{ObjectMeta: template.ObjectMeta, Spec: template.Spec}) || len(template.Spec.Containers) == 0 {
			return
		}
		image, _, _ := strings.Cut(path.Base(template.Spec.Containers[0].Image), "@")
		findings = append(findings, runs.Finding{
			Code: spec.CodeSelfManagedAddOn, Severity: runs.Warning, Object: spec.Object{Kind: kind, Namespace: meta.Namespace, Name: meta.Name},
			Message: fmt.Sprintf("it is no add-on of the cloud's, so it stays at %s while the cluster goes to %s", image, to),
			Fix:     "upgrade it yourself, for instance in a hook",
		})
	}
	for _, set := range cluster.DaemonSets {
		examine("DaemonSet", set.ObjectMeta, set.Spec.Template)
	}
	for _, deployment := range cluster.Deployments {
		examine("Deployment", deployment.ObjectMeta, deployment.Spec.Template)
	}
	slices.SortFunc(findings, func(a, b runs.Finding) int { return strings.Compare(a.Object.String(), b.Object.String()) })
	return findings
}
