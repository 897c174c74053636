package events

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/poolroll/poolroll/internal/rules/runs"
)

func TestReceiversThatAreSetWronglyAreRefusedWithoutTheirSecrets(t *testing.T) {
	for want, environ := range map[string][]string{
		"set POOLROLL_NOTIFY_PAGER_KEY":  {"POOLROLL_NOTIFY_PAGER_URL=https://events.eu.pagerduty.com/v2/enqueue?secret"},
		"only PagerDuty takes a key":     {"POOLROLL_NOTIFY_URL=http://127.0.0.1/secret", "POOLROLL_NOTIFY_KEY=secret"},
		"use info, warning or critical":  {"POOLROLL_NOTIFY_A_URL=http://127.0.0.1/secret", "POOLROLL_NOTIFY_A_SEVERITY=high"},
		"POOLROLL_NOTIFY_TEAM_B_URL and": {"POOLROLL_NOTIFY_TEAM_B_FORMAT=slack"},
	} {
		if _, err := ReceiversIn(environ); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "secret") {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	if receivers, err := ReceiversIn([]string{"POOLROLL_NOTIFY_FORMAT=slack", "POOLROLL_NOTIFY_URL="}); len(receivers) > 0 || err != nil {
		t.Errorf("a format alone gives %v, %v", receivers, err)
	}
}

func TestEveryAlertThatAPagerGetsIsResolvedWhenItClears(t *testing.T) {
	open := map[string]bool{}
	pager := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var event struct {
			Key      string `json:"routing_key"`
			Action   string `json:"event_action"`
			DedupKey string `json:"dedup_key"`
			Payload  struct{ Summary, Source, Severity string }
		}
		err, payload := json.NewDecoder(r.Body).Decode(&event), &event.Payload
		complete := payload.Summary != "" && utf8.RuneCountInString(payload.Summary) <= 1024 && payload.Source != "" && payload.Severity != ""
		switch {
		case err != nil || event.Key != "key" || event.DedupKey == "" || len(event.DedupKey) > 255:
		case event.Action == "resolve":
			delete(open, event.DedupKey)
			return
		case event.Action == "trigger" && complete:
			open[event.DedupKey] = true
			return
		}
		w.WriteHeader(http.StatusBadRequest)
	}))
	defer pager.Close()
	receivers, err := ReceiversIn([]string{"POOLROLL_NOTIFY_P_URL=" + pager.URL, "POOLROLL_NOTIFY_P_FORMAT=pagerduty", "POOLROLL_NOTIFY_P_KEY=key\n"})
	must(t, err)

	for i, step := range []struct {
		level  runs.MilestoneLevel
		change runs.Change
		open   int
	}{
		{runs.LevelUpgrade, runs.ChangeAwaitsApproval, 0},
		{runs.LevelPool, runs.ChangeStuck, 1},
		{runs.LevelPool, runs.ChangeAwaitsPerson, 2},
		{runs.LevelPool, "paused", 2},
		{runs.LevelPool, runs.ChangeResumed, 1},
		{runs.LevelPool, runs.ChangeUnstuck, 0},
		{runs.LevelNode, runs.ChangeQuarantined, 1},
		{runs.LevelPool, runs.ChangeCleared, 0},
		{runs.LevelPool, "failed", 1},
		{runs.LevelUpgrade, "failed", 1},
		{runs.LevelUpgrade, "cancelled", 1},
		{runs.LevelUpgrade, "succeeded", 0},
	} {
		milestone := runs.Milestone{Level: step.level, Change: step.change, Upgrade: "patch", Message: strings.Repeat("é", 2000)}
		milestone.Mended = step.change == "succeeded"
		if step.level != runs.LevelUpgrade {
			milestone.Cluster, milestone.Pool = strings.Repeat("c", 255), "apps"
		}
		if notice := runs.AsNotice(milestone, ""); receivers[0].Wants(notice) {
			must(t, receivers[0].Send(t.Context(), notice))
		}
		if len(open) != step.open {
			t.Fatalf("after step %d, %s %s, %d alerts are open, want %d", i, step.level, step.change, len(open), step.open)
		}
	}
}
