package e2e

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
)

// receivers are a chat and a pager, which poolroll finds through env.
type receivers struct {
	env []string

	mu    sync.Mutex
	chat  []string
	pages []page
}

type page struct {
	Action   string `json:"event_action"`
	DedupKey string `json:"dedup_key"`
	Payload  struct{ Summary string }
}

func newReceivers(t *testing.T) *receivers {
	r := &receivers{}
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, request *http.Request) {
		var posted struct {
			page
			Text string
		}
		if err := json.NewDecoder(request.Body).Decode(&posted); err != nil {
			t.Log(err)
			return
		}
		r.mu.Lock()
		defer r.mu.Unlock()
		if request.URL.Path == "/pager" {
			r.pages = append(r.pages, posted.page)
		} else {
			r.chat = append(r.chat, posted.Text)
		}
	}))
	t.Cleanup(server.Close)
	r.env = []string{
		"POOLROLL_NOTIFY_URL=" + server.URL, "POOLROLL_NOTIFY_FORMAT=slack", "POOLROLL_UI_URL=https://temporal.test/",
		"POOLROLL_NOTIFY_PAGER_URL=" + server.URL + "/pager", "POOLROLL_NOTIFY_PAGER_FORMAT=pagerduty", "POOLROLL_NOTIFY_PAGER_KEY=routing",
	}
	return r
}

// told counts the chat's notices that have all these texts.
func (r *receivers) told(texts ...string) (count int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, notice := range r.chat {
		if !slices.ContainsFunc(texts, func(text string) bool { return !strings.Contains(notice, text) }) {
			count++
		}
	}
	return count
}

// open returns the summaries of the alerts that have not been resolved.
func (r *receivers) open() (summaries []string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	open := map[string]string{}
	for _, page := range r.pages {
		if open[page.DedupKey] = page.Payload.Summary; page.Action == "resolve" {
			delete(open, page.DedupKey)
		}
	}
	for _, summary := range open {
		summaries = append(summaries, summary)
	}
	return summaries
}

func (r *receivers) String() string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return strings.Join(r.chat, "\n--\n")
}
