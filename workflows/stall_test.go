package workflows

import (
	"testing"
	"time"

	"go.temporal.io/sdk/temporal"

	"github.com/poolroll/poolroll/activities"
	"github.com/poolroll/poolroll/internal/rules/rollout"
	"github.com/poolroll/poolroll/internal/rules/spec"
	"github.com/poolroll/poolroll/internal/signin"
	"github.com/poolroll/poolroll/workflows/internal/poolflow"
)

const overnight = 12 * time.Hour

var errOvernight = temporal.NewApplicationErrorWithOptions("expired", signin.FailureType, temporal.ApplicationErrorOptions{NextRetryDelay: overnight})

func TestANightSignedOutDoesNotUseUpThePatienceWithABusyCloud(t *testing.T) {
	h, state := poolHarness(t, 0)
	passes := 0
	h.mock("ChangeCloud", func(c activities.Change) (activities.ChangeResult, error) {
		switch passes++; passes {
		case 1:
			return activities.ChangeResult{}, errOvernight
		case 2:
			return activities.ChangeResult{Change: c, Obstacle: "another operation is running"}, nil
		}
		return activities.ChangeResult{Change: c, Done: true}, nil
	})
	drainedAt(h, overnight+5*time.Minute, "n1", "n2", "n3")
	h.ExecuteWorkflow(poolflow.Run, state)
	h.wantSuccess()
}

func TestANightSignedOutDoesNotFailARestore(t *testing.T) {
	h, state := poolHarness(t, 0)
	surveys := 0
	h.mock("SurveyRetreat", func() (rollout.SurgeRollback, error) {
		switch surveys++; surveys {
		case 2:
			return rollout.SurgeRollback{}, errOvernight
		case 3:
			return rollout.SurgeRollback{Leaving: []string{"s1"}}, nil
		}
		return rollout.SurgeRollback{}, nil
	})
	h.RegisterDelayedCallback(h.CancelWorkflow, 45*time.Second)
	h.ExecuteWorkflow(poolflow.Run, state)
	if err := h.GetWorkflowError(); !temporal.IsCanceledError(err) || surveys < 4 {
		t.Errorf("ended with %v after %d surveys, want it cancelled once the machine had gone", err, surveys)
	}
}

func TestANightSignedOutIsNoPartOfTheProvisionTimeout(t *testing.T) {
	h, state := poolHarness(t, 0)
	surveys := 0
	h.mock("Survey", func() (rollout.Actions, error) {
		switch surveys++; surveys {
		case 1, 3:
			return rollout.Actions{Lags: []rollout.Pending{{Key: "s1", What: "a machine has not been launched"}}}, nil
		case 2:
			return rollout.Actions{}, errOvernight
		}
		return rollout.Actions{Done: true}, nil
	})
	h.ExecuteWorkflow(poolflow.Run, state)
	h.wantSuccess()
}

// outage is longer than the timeouts below, and too short to be a stall.
const outage = 100 * time.Second

var errOutage = temporal.NewApplicationErrorWithOptions("no worker", "", temporal.ApplicationErrorOptions{NextRetryDelay: outage})

func TestAShortOutageIsNoPartOfTheProvisionTimeout(t *testing.T) {
	h, state := poolHarness(t, 0)
	state.Settings.ProvisionTimeout = spec.Duration(time.Minute)
	surveys := 0
	h.mock("Survey", func() (rollout.Actions, error) {
		switch surveys++; surveys {
		case 1, 3:
			return rollout.Actions{Lags: []rollout.Pending{{Key: "s1", What: "a machine has not been launched"}}}, nil
		case 2:
			return rollout.Actions{}, errOutage
		}
		return rollout.Actions{Done: true}, nil
	})
	h.ExecuteWorkflow(poolflow.Run, state)
	h.wantSuccess()
}

func TestAnOutageIsNoPartOfAHealthChecksTimeout(t *testing.T) {
	h, state := poolHarness(t, 0)
	state.Policy.Checks = []spec.Check{{Name: "api", Timeout: spec.Duration(time.Minute)}}
	runs := 0
	h.mock("RunChecks", func() ([]string, error) {
		switch runs++; runs {
		case 1, 3:
			return []string{"503"}, nil
		case 2:
			return nil, errOutage
		}
		return []string{""}, nil
	})
	drainedAt(h, outage+5*time.Minute, "n1", "n2", "n3")
	h.ExecuteWorkflow(poolflow.Run, state)
	h.wantSuccess()
}
