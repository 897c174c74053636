package rehearsal

import (
	"maps"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
)

// The sandbox reads these labels and annotations of a copy. docs/sandbox.md describes them.
const (
	poolLabel         = "sandbox.poolroll.io/pool"
	readyAnnotation   = "sandbox.poolroll.io/ready"
	startAnnotation   = "sandbox.poolroll.io/start"
	stopAnnotation    = "sandbox.poolroll.io/stop"
	failingAnnotation = "sandbox.poolroll.io/failing"
	remakeAnnotation  = "sandbox.poolroll.io/remake"
	// revisionAnnotation keeps templates apart that differ only in what is not copied.
	revisionAnnotation = "sandbox.poolroll.io/revision"
)

// Copy is one cluster, in the form that the sandbox restores.
type Copy struct {
	Taken time.Time      `json:"taken"`
	Nodes []*corev1.Node `json:"nodes"`
	// NewNodes have a model for each zone of each pool.
	NewNodes []*corev1.Node   `json:"newNodes"`
	Objects  []runtime.Object `json:"objects"`
	// Aliases give the pool's name for that of its group, where strategy replace has changed that. Pods may select either.
	Aliases map[string]string `json:"aliases,omitempty"`
	// NodePools are those of the pools that are Karpenter's.
	NodePools []nodePoolCopy `json:"nodePools,omitempty"`
}

// copier makes a Copy.
type copier struct {
	Reading
	Copy
	// habits are by controller, or by pod where there is none.
	habits map[types.UID]habit
	// rolled are the Nodes of the pools to roll.
	rolled map[string]bool
	gaps   gaps
}

// NewCopy also returns what the copy lacks, in sentences.
func NewCopy(reading Reading) (Copy, []string) {
	c := &copier{Reading: reading, Copy: Copy{Taken: reading.Now, Aliases: map[string]string{}}, habits: map[types.UID]habit{}, rolled: map[string]bool{}, gaps: gaps{}}
	c.copyNodes()
	c.copyPods()
	c.copyDeployments()
	c.copyStatefulSets()
	c.copyDaemonSets()
	c.copyJobs()
	c.copyBudgets()
	c.copyQuotas()
	c.copyVolumes()
	c.copyPriorities()
	c.copyAutoscaler()
	c.copyNamespaces()
	return c.Copy, c.describeGaps()
}

func (c *copier) add(version schema.GroupVersion, kind string, object runtime.Object) {
	object.GetObjectKind().SetGroupVersionKind(version.WithKind(kind))
	c.Objects = append(c.Objects, object)
}

// copyMeta keeps no annotation or finalizer, and of the owners only the controller.
func copyMeta(from metav1.ObjectMeta) metav1.ObjectMeta {
	meta := metav1.ObjectMeta{
		Namespace: from.Namespace, Name: from.Name, GenerateName: from.GenerateName, UID: from.UID,
		CreationTimestamp: from.CreationTimestamp, Labels: maps.Clone(from.Labels),
	}
	if owner := metav1.GetControllerOf(&from); owner != nil {
		meta.OwnerReferences = []metav1.OwnerReference{*owner}
	}
	return meta
}
