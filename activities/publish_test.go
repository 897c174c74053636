package activities

import (
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"

	"github.com/poolroll/poolroll/events"
	"github.com/poolroll/poolroll/internal/rules/runs"
)

func TestEachReceiverGetsItsNoticesOnceThroughAnothersOutage(t *testing.T) {
	var chat, pager atomic.Int64
	var isUp atomic.Bool
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.URL.Path == "/pager":
			pager.Add(1)
		case isUp.Load():
			chat.Add(1)
		default:
			w.WriteHeader(http.StatusBadGateway)
		}
	}))
	defer server.Close()
	receivers, err := events.ReceiversIn([]string{
		"POOLROLL_NOTIFY_URL=" + server.URL, "POOLROLL_NOTIFY_PAGER_URL=" + server.URL + "/pager", "POOLROLL_NOTIFY_PAGER_SEVERITY=critical",
	})
	if err != nil {
		t.Fatal(err)
	}
	var letters []Letter
	for _, change := range []runs.Change{runs.ChangeStarted, runs.ChangeStuck, "failed"} {
		letters = append(letters, Letter{Milestone: runs.Milestone{ID: string(change), Level: runs.LevelPool, Change: change, Upgrade: "patch"}, Stored: true})
	}
	for i, want := range [][3]int{{0, 1, 2}, {0, 1, 2}, {2, 1, 0}} {
		isUp.Store(i == 2)
		letters, err = execute[[]Letter](New(Config{Receivers: receivers}).Publish, letters)
		if got := [3]int{int(chat.Load()), int(pager.Load()), len(letters)}; err != nil || got != want {
			t.Fatalf("after try %d, the chat, the pager and the outbox have %v, want %v; %v", i, got, want, err)
		}
	}
}
