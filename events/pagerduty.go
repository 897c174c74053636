package events

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	cloudevents "github.com/cloudevents/sdk-go/v2/event"

	"github.com/poolroll/poolroll/internal/rules/runs"
)

// pagerEvent is a request to PagerDuty's Events API, version 2.
type pagerEvent struct {
	RoutingKey string       `json:"routing_key"`
	Action     string       `json:"event_action"`
	DedupKey   string       `json:"dedup_key"`
	Payload    pagerPayload `json:"payload,omitzero"`
	Links      []pagerLink  `json:"links,omitempty"`
}

type pagerPayload struct {
	Summary   string         `json:"summary"`
	Source    string         `json:"source"`
	Severity  runs.Urgency   `json:"severity"`
	Timestamp time.Time      `json:"timestamp"`
	Component string         `json:"component,omitempty"`
	Group     string         `json:"group"`
	Class     runs.Change    `json:"class"`
	Details   runs.Milestone `json:"custom_details"`
}

type pagerLink struct {
	Href string `json:"href"`
	Text string `json:"text"`
}

// page opens and resolves a notice's alerts. PagerDuty takes the resolve of an alert that is not open, and does nothing.
func (r Receiver) page(ctx context.Context, notice runs.Milestone) error {
	opens, closes := runs.Alerts(notice)
	for _, alert := range closes {
		if err := r.enqueue(ctx, alert, pagerEvent{Action: "resolve"}); err != nil {
			return err
		}
	}
	if opens == "" || !notice.Urgency.AtLeast(r.least) {
		return nil
	}
	event := pagerEvent{Action: "trigger", Payload: pagerPayload{
		// It takes 1,024 characters of a summary.
		Summary: fmt.Sprintf("poolroll: %.1000s", notice), Source: cmp.Or(notice.Cluster, "poolroll"), Severity: notice.Urgency,
		Timestamp: notice.At, Component: notice.Pool, Group: notice.Upgrade, Class: notice.Change, Details: notice,
	}}
	if notice.Link != "" {
		event.Links = []pagerLink{{notice.Link, "Temporal UI"}}
	}
	return r.enqueue(ctx, opens, event)
}

func (r Receiver) enqueue(ctx context.Context, alert string, event pagerEvent) error {
	event.RoutingKey = r.routingKey
	// A key may have 255 characters, and so may each name in an alert's.
	event.DedupKey = fmt.Sprintf("poolroll-%x", sha256.Sum256([]byte(alert)))
	body, err := json.Marshal(event)
	if err != nil {
		return errors.Join(ErrUndeliverable, err)
	}
	return r.Notifier.post(ctx, body, cloudevents.ApplicationJSON)
}
