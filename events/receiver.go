package events

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/poolroll/poolroll/internal/rules/runs"
)

// Receiver is one of the places to which notices go.
type Receiver struct {
	// Name is what its variables' names begin with.
	Name     string
	Notifier *Notifier
	// least is the lowest urgency that it takes. The zero value takes all.
	least runs.Urgency
	// routingKey is set for PagerDuty, and is a credential.
	routingKey string
}

const (
	receiverPrefix  = "POOLROLL_NOTIFY"
	formatPagerDuty = "pagerduty"
)

var receiverVariable = regexp.MustCompile(`^(` + receiverPrefix + `(?:_\w+)?)_(URL|FORMAT|SEVERITY|KEY)=(?s:(.+))$`)

// ReceiversIn reads the receivers from an environment's variables: POOLROLL_NOTIFY_URL, POOLROLL_NOTIFY_NAME_URL, and those beside each.
func ReceiversIn(environ []string) ([]Receiver, error) {
	byName := map[string]map[string]string{}
	for _, variable := range environ {
		if match := receiverVariable.FindStringSubmatch(variable); match != nil {
			name, key, value := match[1], match[2], match[3]
			if byName[name] == nil {
				byName[name] = map[string]string{}
			}
			// A secret that came from a file often ends in a newline.
			byName[name][key] = strings.TrimSpace(value)
		}
	}
	var receivers []Receiver
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		keys := byName[name]
		if name == receiverPrefix && cmp.Or(keys["URL"], keys["KEY"], keys["SEVERITY"]) == "" {
			// The first release took a format with no address for no receiver.
			continue
		}
		receiver, err := newReceiver(name, keys)
		if err != nil {
			return nil, fmt.Errorf("%[1]s_URL and %[1]s_FORMAT: %w", name, err)
		}
		receivers = append(receivers, receiver)
	}
	return receivers, nil
}

func newReceiver(name string, keys map[string]string) (_ Receiver, err error) {
	r := Receiver{Name: name, least: runs.Urgency(strings.ToLower(keys["SEVERITY"])), routingKey: keys["KEY"]}
	format := keys["FORMAT"]
	pages := format == formatPagerDuty || format == "" && isPagerDuty(keys["URL"])
	switch {
	case r.least != "" && !slices.Contains(runs.Urgencies(), r.least):
		return r, fmt.Errorf("%s_SEVERITY is %q; use info, warning or critical", name, keys["SEVERITY"])
	case pages && r.routingKey == "":
		return r, fmt.Errorf("PagerDuty needs the integration's routing key; set %s_KEY", name)
	case !pages && r.routingKey != "":
		return r, errors.New("only PagerDuty takes a key; set the format to pagerduty, or remove the key")
	case pages:
		format = ""
		r.least = cmp.Or(r.least, runs.UrgencyWarning)
	}
	r.Notifier, err = NewNotifier(keys["URL"], format)
	return r, err
}

func isPagerDuty(address string) bool {
	parsed, err := url.Parse(address)
	return err == nil && strings.HasSuffix(parsed.Hostname(), ".pagerduty.com")
}

// Wants reports whether a notice is for this receiver.
func (r Receiver) Wants(notice runs.Milestone) bool {
	if r.routingKey == "" {
		return notice.Notable() && notice.Urgency.AtLeast(r.least)
	}
	opens, closes := runs.Alerts(notice)
	return len(closes) > 0 || opens != "" && notice.Urgency.AtLeast(r.least)
}

// Send posts a notice once. It fails with ErrUndeliverable if the receiver refuses it for good.
func (r Receiver) Send(ctx context.Context, notice runs.Milestone) error {
	if r.routingKey == "" {
		return r.Notifier.Notify(ctx, notice)
	}
	return r.page(ctx, notice)
}
