package cloud

import (
	"context"
	"maps"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
)

// ReadyAnnotation on a Node or a pod sets the status of its Ready condition: "False", or for a
// Node also "Unknown". The sandbox's kwok Stages act on it.
const ReadyAnnotation = "sandbox.poolroll.io/ready"

// register creates the Node as a kubelet would. kwok then gives it its conditions.
func (m *Machine) register(ctx context.Context) error {
	_, err := m.cluster.Client.CoreV1().Nodes().Create(ctx, m.node(), metav1.CreateOptions{})
	if apierrors.IsAlreadyExists(err) {
		return nil
	}
	return err
}

func (m *Machine) node() *corev1.Node {
	labels := map[string]string{
		corev1.LabelHostname:     m.Name,
		corev1.LabelOSStable:     "linux",
		corev1.LabelArchStable:   "amd64",
		corev1.LabelTopologyZone: m.Zone,
	}
	maps.Copy(labels, m.Labels)
	resources := corev1.ResourceList{
		corev1.ResourceCPU:              *resource.NewQuantity(int64(m.CPU), resource.DecimalSI),
		corev1.ResourceMemory:           *resource.NewQuantity(int64(m.CPU)*4<<30, resource.BinarySI),
		corev1.ResourceEphemeralStorage: resource.MustParse("100Gi"),
		corev1.ResourcePods:             resource.MustParse("110"),
	}
	node := &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: m.Name, Labels: labels},
		Spec:       corev1.NodeSpec{ProviderID: m.ProviderID, Taints: m.Taints},
		Status: corev1.NodeStatus{
			Capacity:    resources,
			Allocatable: resources,
			Addresses: []corev1.NodeAddress{
				{Type: corev1.NodeInternalIP, Address: m.IP},
				{Type: corev1.NodeHostName, Address: m.Name},
			},
			NodeInfo: corev1.NodeSystemInfo{
				KubeletVersion:  m.KubeletVersion,
				OSImage:         m.OSImage,
				OperatingSystem: labels[corev1.LabelOSStable],
				Architecture:    labels[corev1.LabelArchStable],
			},
		},
	}
	if m.likeness != nil {
		node = liken(node, m.likeness)
	}
	if !m.getReady {
		node.Annotations = map[string]string{ReadyAnnotation: string(corev1.ConditionFalse)}
	}
	return node
}

// deregister does what a cloud's node controller and the pod collector do for a lost machine.
// The Node goes first, so that a watcher can tell which pods died with it.
func (m *Machine) deregister(ctx context.Context) error {
	core := m.cluster.Client.CoreV1()
	if err := core.Nodes().Delete(ctx, m.Name, metav1.DeleteOptions{}); err != nil && !apierrors.IsNotFound(err) {
		return err
	}
	pods, err := m.cluster.podsOn(ctx, m.Name)
	if err != nil {
		return err
	}
	for _, pod := range pods {
		err := core.Pods(pod.Namespace).Delete(ctx, pod.Name, metav1.DeleteOptions{
			GracePeriodSeconds: new(int64(0)),
			Preconditions:      metav1.NewUIDPreconditions(string(pod.UID)),
		})
		if err != nil && !apierrors.IsNotFound(err) && !apierrors.IsConflict(err) {
			return err
		}
	}
	return nil
}

func (c *Cluster) podsOn(ctx context.Context, node string) ([]corev1.Pod, error) {
	var list *corev1.PodList
	err := c.pastRestarts(ctx, func() (err error) {
		list, err = c.Client.CoreV1().Pods(metav1.NamespaceAll).List(ctx, metav1.ListOptions{
			FieldSelector: fields.OneTermEqualSelector("spec.nodeName", node).String(),
		})
		return err
	})
	if err != nil {
		return nil, err
	}
	return list.Items, nil
}
