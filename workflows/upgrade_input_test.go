package workflows

import (
	"cmp"
	"encoding/json"
	"strings"
	"testing"
	"time"

	"go.temporal.io/sdk/workflow"

	"github.com/poolroll/poolroll/internal/testkit/quotedtest"
)

func TestATypedInputsNumbersMayBeQuoted(t *testing.T) {
	quotedtest.EachKey(t, func(text string) (input UpgradeInput, err error) {
		err = json.Unmarshal([]byte(text), &input)
		return UpgradeInput{Upgrade: input.Upgrade, Options: input.Options}, cmp.Or(err, input.complaint)
	})
}

func TestAQuotedNumberHidesNoOtherFault(t *testing.T) {
	for text, want := range map[string]string{
		`{"failureBudget": "1", "failureBudget": "2"}`:     "duplicate",
		`{"failureBudget": "1", "option": {}}`:             "unknown",
		`{"failureBudget": "1", "options": {"pools": []}}`: "empty list",
		`{"options": {"priority": "1,000"}}`:               `options.priority: "1,000" has a comma`,
	} {
		var input UpgradeInput
		if err := cmp.Or(json.Unmarshal([]byte(text), &input), input.complaint); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %s", text, err, want)
		}
	}
}

func TestQuotedLimitsAreSetUnlessTheHistoryDroppedThem(t *testing.T) {
	for version, want := range map[workflow.Version]int{1: 4, workflow.DefaultVersion: 0} {
		h := newHarness(t)
		h.OnGetVersion("quoted-numbers", workflow.DefaultVersion, 1).Return(version)
		h.signalAt(time.Second, SignalSetLimits, json.RawMessage(`{"pools": "4", "by": "ana"}`))
		h.RegisterDelayedCallback(func() {
			h.SetContinueAsNewSuggested(true)
			h.SignalWorkflow(SignalSetLimits, json.RawMessage(`{"surgeNodes": 9}`))
		}, 2*time.Second)
		h.ExecuteWorkflow(runSemaphore, semaphoreState{Continued: true})
		if got := carried[semaphoreState](h).Permits.Limits; got.Pools != want || got.SurgeNodes != 9 {
			t.Errorf("version %d: got %+v", version, got)
		}
	}
}
