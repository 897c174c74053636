package events

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	"github.com/nats-io/nats.go/jetstream"
)

const (
	nodeSubjects   = "poolroll.node."
	routerConsumer = "router"
)

// NodeChange is what happened to a Node.
type NodeChange string

// The changes that can let a roll go on.
const (
	NodeRegistered  NodeChange = "registered"
	NodeReady       NodeChange = "ready"
	NodeNotReady    NodeChange = "not-ready"
	NodeUntainted   NodeChange = "untainted"
	NodeDaemonReady NodeChange = "daemon-ready"
	NodeEquipped    NodeChange = "equipped"
	NodeGone        NodeChange = "gone"
	// NodesResynced names no Node. An agent has begun to watch, and anything may
	// have happened before it did.
	NodesResynced NodeChange = "resynced"
	// AutoscalerChanged names no Node either. A federated HPA has changed, or the cluster's roll has ended.
	AutoscalerChanged NodeChange = "autoscaler"
)

// NodeEvent is published as JSON on poolroll.node.CLUSTER_UID.CHANGE.
type NodeEvent struct {
	// ID is also the Nats-Msg-Id. Two agents that see one change give it one ID.
	ID         string     `json:"id"`
	ClusterUID string     `json:"clusterUID"`
	Change     NodeChange `json:"change"`
	Node       string     `json:"node,omitempty"`
	// Pod is the NAMESPACE/NAME of the DaemonSet pod that turned ready.
	Pod string `json:"pod,omitempty"`
}

func (e NodeEvent) subject() string {
	return nodeSubjects + token(e.ClusterUID) + "." + token(string(e.Change))
}

// Publish returns once the stream has stored the event.
func (b *Bus) Publish(ctx context.Context, event NodeEvent) error {
	return publishJSON(ctx, b, event.subject(), event.ID, event)
}

// Delivery is an event that comes again, some seconds later, until it is acknowledged.
type Delivery struct {
	NodeEvent
	message jetstream.Msg
}

// Ack says that the event has had its effect.
func (d Delivery) Ack() error { return d.message.Ack() }

// Consume hands node events to handle, from a durable consumer that all callers
// share. It returns when ctx ends or the consumer breaks, always with an error.
func (b *Bus) Consume(ctx context.Context, handle func(Delivery)) error {
	consumer, err := b.js.CreateOrUpdateConsumer(ctx, nodeStream, jetstream.ConsumerConfig{
		Durable:       routerConsumer,
		AckPolicy:     jetstream.AckExplicitPolicy,
		AckWait:       5 * time.Second,
		MaxAckPending: 20_000,
	})
	if err != nil {
		return fmt.Errorf("open the NATS consumer %s: %w", routerConsumer, err)
	}
	return read(ctx, consumer, func(message jetstream.Msg) error {
		delivery := Delivery{message: message}
		if json.Unmarshal(message.Data(), &delivery.NodeEvent) == nil && delivery.subject() == message.Subject() {
			handle(delivery)
		} else if err := message.TermWithReason("not a node event"); err != nil {
			return fmt.Errorf("discard a message on %s: %w", message.Subject(), err)
		}
		return nil
	})
}
