package events

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"

	cloudevents "github.com/cloudevents/sdk-go/v2/event"

	"github.com/poolroll/poolroll/internal/rules/runs"
)

// Notifier posts milestones to a webhook that people watch.
type Notifier struct {
	// url may be a credential, as Slack's are, so no message repeats it.
	url   string
	slack bool
}

// NewNotifier takes a URL and a format, which is cloudevents or slack. With no
// format, Slack's own host gets Slack's.
func NewNotifier(address, format string) (*Notifier, error) {
	parsed, err := url.Parse(address)
	if err != nil || parsed.Host == "" || parsed.Scheme != "https" && parsed.Scheme != "http" {
		return nil, errors.New("the address is not an http or https URL")
	}
	if format != "" && format != "cloudevents" && format != "slack" {
		return nil, fmt.Errorf("the format %q is unknown; use cloudevents, slack or pagerduty", format)
	}
	return &Notifier{url: address, slack: format == "slack" || format == "" && parsed.Hostname() == "hooks.slack.com"}, nil
}

// Notify posts a milestone once. It fails with ErrUndeliverable if the receiver
// refuses it for good.
func (n *Notifier) Notify(ctx context.Context, milestone runs.Milestone) error {
	body, contentType, err := n.encode(milestone)
	if err != nil {
		return errors.Join(ErrUndeliverable, err)
	}
	return n.post(ctx, body, contentType)
}

func (n *Notifier) post(ctx context.Context, body []byte, contentType string) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, n.url, bytes.NewReader(body))
	if err != nil {
		return ErrUndeliverable
	}
	request.Header.Set("Content-Type", contentType)
	// A redirect would turn the POST into a GET, and pass for a delivery.
	client := http.Client{CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
	response, err := client.Do(request)
	if err != nil {
		return fmt.Errorf("post to the outgoing webhook: %w", errors.Unwrap(err))
	}
	defer func() { _ = response.Body.Close() }() // Only the status matters.
	switch status := response.StatusCode; {
	case status < http.StatusMultipleChoices:
		return nil
	case status >= http.StatusInternalServerError, status == http.StatusTooManyRequests, status == http.StatusRequestTimeout:
		return fmt.Errorf("the outgoing webhook answers %d", status)
	default:
		return fmt.Errorf("%w: the outgoing webhook answers %d", ErrUndeliverable, status)
	}
}

// slackText keeps a name from becoming a link or a mention.
var slackText = strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;")

func (n *Notifier) encode(milestone runs.Milestone) (body []byte, contentType string, err error) {
	if n.slack {
		body, err = json.Marshal(struct {
			Text     string `json:"text"`
			Markdown bool   `json:"mrkdwn"`
		}{Text: slackText.Replace(noticeText(milestone))})
		return body, cloudevents.ApplicationJSON, err
	}
	event, err := CloudEventOf(milestone)
	if err == nil {
		body, err = json.Marshal(event)
	}
	return body, cloudevents.ApplicationCloudEventsJSON, err
}

func noticeText(notice runs.Milestone) string {
	text := "poolroll: " + notice.String()
	for _, more := range [][2]string{{"", notice.Summary}, {"Next: ", notice.Next}, {"", notice.Link}} {
		if label, value := more[0], more[1]; value != "" {
			text += "\n" + label + value
		}
	}
	return text
}
