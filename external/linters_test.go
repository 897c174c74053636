package external

import (
	"os/exec"
	"testing"
)

func mustPass(t *testing.T, path string, args ...string) {
	t.Helper()
	if printed, err := exec.CommandContext(t.Context(), path, args...).CombinedOutput(); err != nil {
		t.Errorf("%v: %s", err, printed)
	}
}

func TestTheAlertRulesFireWhenTheyShould(t *testing.T) {
	promtool, err := exec.LookPath("promtool")
	if err != nil {
		t.Fatal("promtool is not on PATH; it comes with Debian's package prometheus, and .ci/run installs it")
	}
	mustPass(t, promtool, "test", "rules", "../deploy/alerts_test.yaml")
}

func TestTheExampleForGitHubActionsIsValid(t *testing.T) {
	mustPass(t, program(t, "actionlint", "actionlint"), "../examples/github-actions/upgrade.yml")
}
