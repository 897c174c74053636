package copied

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"path"
	"slices"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/uuid"

	"github.com/poolroll/poolroll/sandbox/internal/cloud"
)

// resources are the API server's folders in etcd, by kind.
var resources = map[string]string{
	"ControllerRevision": "controllerrevisions", "DaemonSet": "daemonsets", "Deployment": "deployments", "Job": "jobs",
	"Lease": "leases", "LimitRange": "limitranges", "Namespace": "namespaces", "Node": "minions",
	"PersistentVolume": "persistentvolumes", "PersistentVolumeClaim": "persistentvolumeclaims",
	"Pod": "pods", "PodDisruptionBudget": "poddisruptionbudgets", "PriorityClass": "priorityclasses",
	"ReplicaSet": "replicasets", "ResourceQuota": "resourcequotas", "ServiceAccount": "serviceaccounts", "StatefulSet": "statefulsets",
}

// Restore writes the copy into an empty etcd, as a backup would be. Through the API server the objects would
// lose their UIDs, ages and states, and a pod that is over its quota could not be made at all.
func (c *Copy) Restore(ctx context.Context, etcdURL string, firstNodes []*corev1.Node) (err error) {
	objects, err := c.withNodes(firstNodes)
	if err != nil {
		return err
	}
	later := time.Since(c.Taken)
	var revisions []unstructured.Unstructured
	for _, object := range objects {
		c.move("", object.Object, later)
		made, err := revisionsOf(object)
		if err != nil {
			return fmt.Errorf("%s %s: %w", object.GetKind(), object.GetName(), err)
		}
		revisions = append(revisions, made...)
	}
	etcd, err := clientv3.New(clientv3.Config{Endpoints: []string{etcdURL}, Context: ctx, Logger: zap.NewNop()})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, etcd.Close()) }()
	for _, object := range slices.Concat(objects, revisions) {
		if err := put(ctx, etcd, object); err != nil {
			return fmt.Errorf("restore %s %s: %w", object.GetKind(), object.GetName(), err)
		}
	}
	return nil
}

func (c *Copy) withNodes(firstNodes []*corev1.Node) ([]unstructured.Unstructured, error) {
	others := slices.DeleteFunc(slices.Clone(c.Nodes), func(node *corev1.Node) bool { return node.Labels[cloud.PoolLabel] != "" })
	objects := slices.Clone(c.Objects)
	for _, node := range slices.Concat(firstNodes, others) {
		node.APIVersion, node.Kind = "v1", "Node"
		makeKnown(node)
		fields, err := runtime.DefaultUnstructuredConverter.ToUnstructured(node)
		if err != nil {
			return nil, err
		}
		objects = append(objects, unstructured.Unstructured{Object: fields})
	}
	return objects, nil
}

func put(ctx context.Context, etcd clientv3.KV, object unstructured.Unstructured) error {
	if object.GetUID() == "" {
		object.SetUID(uuid.NewUUID())
	}
	if object.GetCreationTimestamp().Time.IsZero() {
		object.SetCreationTimestamp(metav1.Now())
	}
	// A status that lacks this generation has yet to be worked out here.
	object.SetGeneration(1)
	text, err := json.Marshal(object.Object)
	if err != nil {
		return err
	}
	_, err = etcd.Put(ctx, path.Join("/registry", resources[object.GetKind()], object.GetNamespace(), object.GetName()), string(text))
	return err
}
