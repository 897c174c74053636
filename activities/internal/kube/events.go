package kube

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/klog/v2"

	"github.com/poolroll/poolroll/internal/rules/clusterstate"
)

const (
	component = "poolroll"
	eventTime = 2 * time.Second
)

// postEvent tells whoever describes a Node what was done to it. A roll goes on without.
func (c *Cluster) postEvent(ctx context.Context, node *corev1.Node, event clusterstate.NodeEvent) {
	if event.Reason == "" || c.eventsDenied.Load() {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, eventTime)
	defer cancel()
	now := metav1.Now()
	// Kubernetes keeps the Events of objects that have no namespace in the default one.
	_, err := c.client.CoreV1().Events(metav1.NamespaceDefault).Create(ctx, &corev1.Event{
		ObjectMeta:     metav1.ObjectMeta{GenerateName: node.Name + "-"},
		InvolvedObject: corev1.ObjectReference{APIVersion: "v1", Kind: "Node", Name: node.Name, UID: node.UID},
		Type:           event.Type, Reason: event.Reason, Message: event.Message,
		Source: corev1.EventSource{Component: component}, ReportingController: component,
		FirstTimestamp: now, LastTimestamp: now, Count: 1,
	}, metav1.CreateOptions{})
	if apierrors.IsForbidden(err) {
		c.eventsDenied.Store(true)
	}
	if err != nil {
		klog.ErrorS(err, "Cannot post an Event on a Node, and the roll goes on without", "node", node.Name)
	}
}
