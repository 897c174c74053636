package karpenter

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/tools/cache"

	"github.com/poolroll/poolroll/sandbox/internal/clock"
	"github.com/poolroll/poolroll/sandbox/internal/cloud"
)

// Karpenter's own waits run on the wall's clock. Were a copy's clock to skip meanwhile, a second would count as a minute.
const (
	// reaction covers the second for which Karpenter gathers Pending pods, or rests after it has changed a NodeClaim.
	reaction = 1200 * time.Millisecond
	// poll covers the five seconds that it gives any drain, and those between its looks at a terminating machine.
	poll = 6 * time.Second
)

// pace keeps a copy's clock at real speed during those waits.
type pace struct {
	mu sync.Mutex
	// holds say until when, by what is waited for.
	holds map[string]time.Time
}

func (p *pace) hold(what string, d time.Duration) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.holds != nil {
		p.holds[what] = time.Now().Add(d)
	}
}

func (p *pace) release(what string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	delete(p.holds, what)
}

func (p *pace) held() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	for what, until := range p.holds {
		if time.Now().After(until) {
			delete(p.holds, what)
		}
	}
	return len(p.holds) > 0
}

// KeepPace is for a copy, and lasts until ctx ends. The API server must be serving.
func (c *Cloud) KeepPace(ctx context.Context, shared *clock.Clock) error {
	c.pace.mu.Lock()
	c.pace.holds = map[string]time.Time{}
	c.pace.mu.Unlock()
	unbound := informers.NewSharedInformerFactoryWithOptions(c.cluster.Client, 0,
		informers.WithTweakListOptions(func(options *metav1.ListOptions) { options.FieldSelector = "spec.nodeName=" }))
	_, podsErr := unbound.Core().V1().Pods().Informer().AddEventHandler(cache.ResourceEventHandlerFuncs{UpdateFunc: func(before, after any) {
		if !fitsNowhere(before.(*corev1.Pod)) && fitsNowhere(after.(*corev1.Pod)) {
			c.pace.hold("Pending pods", reaction)
		}
	}})
	all := informers.NewSharedInformerFactory(c.cluster.Client, 0)
	_, nodesErr := all.Core().V1().Nodes().Informer().AddEventHandler(cache.ResourceEventHandlerFuncs{UpdateFunc: func(before, after any) {
		if node := after.(*corev1.Node); node.DeletionTimestamp != nil && before.(*corev1.Node).DeletionTimestamp == nil {
			c.pace.hold(node.Spec.ProviderID, poll)
		}
	}})
	if err := errors.Join(podsErr, nodesErr); err != nil {
		return err
	}
	unbound.Start(ctx.Done())
	all.Start(ctx.Done())
	go func() {
		for cloud.Sleep(ctx, 50*time.Millisecond) == nil {
			if c.pace.held() {
				shared.Stir()
			}
		}
	}()
	return nil
}

func fitsNowhere(pod *corev1.Pod) bool {
	return slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool { return c.Reason == corev1.PodReasonUnschedulable })
}

// follow holds the clock while Karpenter has yet to see that a machine has joined, or has gone.
func (p *pace) follow(m *cloud.Machine) {
	<-m.Booted()
	p.hold(m.ProviderID, reaction)
	<-m.Gone()
	p.hold(m.ProviderID, poll)
}
