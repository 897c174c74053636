package aks

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/containerservice/armcontainerservice/v9"

	"github.com/poolroll/poolroll/internal/rules/nodepool"
	"github.com/poolroll/poolroll/internal/rules/runs"
	"github.com/poolroll/poolroll/internal/rules/spec"
	"github.com/poolroll/poolroll/providers"
)

// settingsWith returns the defaults with some changed, as in an upgrade file.
func settingsWith(t *testing.T, changes string) spec.Settings {
	t.Helper()
	settings := spec.DefaultSettings()
	must(t, json.Unmarshal([]byte("{"+changes+"}"), &settings))
	return settings
}

// expectFindings checks that there is one finding for each text, in order.
func expectFindings(t *testing.T, what string, findings []runs.Finding, want ...string) {
	t.Helper()
	matches := len(findings) == len(want)
	for i := 0; matches && i < len(want); i++ {
		f := findings[i]
		matches = f.Fix != "" && strings.Contains(fmt.Sprintf("%s %s: %s", f.Severity, f.Code, f.Message), want[i])
	}
	if !matches {
		t.Errorf("%s: got %+v, want %q", what, findings, want)
	}
}

func TestNativeSettings(t *testing.T) {
	for _, test := range []struct{ pool, settings, sent, finding string }{
		{sent: "maxSurge=10% maxUnavailable=0 drain=30m soak=0m"},
		{pool: `,"mode":"System"`, settings: `"maxSurge":2,"drainTimeout":"24h","soak":"30m"`, sent: "maxSurge=2 maxUnavailable=0 drain=1440m soak=30m"},
		{settings: `"drainTimeout":0`, sent: "drain=30m"},
		{settings: `"drainTimeout":"4m1s"`, sent: "drain=5m", finding: "warning setting-ignored: drainTimeout is 4m1s, and AKS takes whole minutes, so it is rounded up to 5m"},
		{settings: `"soak":"1s"`, sent: "soak=1m", finding: "rounded up to 1m"},
		{settings: `"drainTimeout":"10s"`, finding: "blocker setting-refused: drainTimeout is 10s, and AKS takes 5 to 1440 minutes"},
		{settings: `"soak":"30m1s"`, finding: "blocker setting-refused: soak is 30m1s, and AKS takes 0 to 30 minutes"},
		{settings: `"maxSurge":0,"maxUnavailable":"50%"`, sent: "maxSurge=0 maxUnavailable=50%"},
		{pool: `,"mode":"System"`, settings: `"maxSurge":0,"maxUnavailable":1`, finding: "blocker setting-refused: maxSurge is 0"},
		{settings: `"maxUnavailable":1`, sent: "maxSurge=10% maxUnavailable=0", finding: "maxUnavailable 1 is ignored"},
		{pool: `,"count":950`, finding: "AKS takes 0 to 50 for this pool"},
		{settings: `"onDrainTimeout":"force"`, finding: "onDrainTimeout force is ignored"},
		{pool: `,"upgradeSettings":{"undrainableNodeBehavior":"Cordon"}`, finding: "which is like quarantine"},
		{settings: `"provisionTimeout":"1m"`, finding: "provisionTimeout 1m is ignored"},
		{pool: `,"scaleSetPriority":"Spot"`, finding: "blocker unsupported-pool: AKS reimages the machines of a spot pool without draining"},
	} {
		settings, want := settingsWith(t, test.settings), []string{"warning native-roll"}
		if test.finding != "" {
			want = append(want, test.finding)
		}
		findings := parsePool(t, "apps", `"count":3`+test.pool).reviewNative(armcontainerservice.ManagedClusterProperties{}, settings, time.Now())
		expectFindings(t, test.pool+test.settings, findings, want...)
		if sent := rollSettingsFor(settings).String(); !strings.Contains(sent, test.sent) {
			t.Errorf("%+v: sends %s", test, sent)
		}
	}
}

func TestForceUpgradeBlocksNativeWhileItLasts(t *testing.T) {
	var cluster armcontainerservice.ManagedClusterProperties
	must(t, json.Unmarshal([]byte(`{"upgradeSettings":{"overrideSettings":{"forceUpgrade":true,"until":"2027-01-01T00:00:00Z"}}}`), &cluster))
	pl, until := parsePool(t, "apps", `"count":3`), time.Date(2027, 1, 1, 0, 0, 0, 0, time.UTC)
	expectFindings(t, "before", pl.reviewNative(cluster, spec.DefaultSettings(), until.Add(-time.Hour)), "native-roll", "blocker unsupported-pool: the cluster has forceUpgrade")
	expectFindings(t, "after", pl.reviewNative(cluster, spec.DefaultSettings(), until), "native-roll")
}

func TestRestoringUpgradeSettings(t *testing.T) {
	ours := rollSettingsFor(settingsWith(t, `"maxSurge":2,"drainTimeout":"5m","soak":"1m"`))
	for owners, want := range map[string]string{
		`{}`: `{"maxSurge":"10%","drainTimeoutInMinutes":30,"nodeSoakDurationInMinutes":0}`,
		`{"maxSurge":"0","maxUnavailable":"1","drainTimeoutInMinutes":45,"nodeSoakDurationInMinutes":3,"maxBlockedNodes":"2"}`: "",
	} {
		pl := parsePool(t, "apps", `"upgradeSettings":`+owners)
		for _, step := range []func() (editable, error){
			func() (editable, error) { return pl.delegated(ours, 3) },
			func() (editable, error) { return pl.delegated(ours, 3) },
			func() (editable, error) { return pl.fenced(nodepool.Fence{}, nil) },
		} {
			next, err := step()
			must(t, err)
			body, err := next.applyTo(pl.raw)
			must(t, err)
			body.Name = pl.name
			text, err := json.Marshal(body)
			must(t, err)
			pl = &pool{}
			must(t, json.Unmarshal(text, pl))
		}
		if want == "" {
			want = owners
		}
		if got := canonical(pl.raw["upgradeSettings"]); got != canonical([]byte(want)) || len(pl.Tags) > 0 {
			t.Errorf("%s came back as %s, with tags %v", owners, got, pl.Tags)
		}
	}
}

func TestReviewFindsWhatWouldStopAShift(t *testing.T) {
	spare := providers.CloneName("apps", 1, 12, "")
	const lineage = `"tags":{"poolroll-pool":"apps","poolroll-generation":"1"}`
	var manyTags []string
	for i := range 45 {
		manyTags = append(manyTags, fmt.Sprintf(`"t%d":""`, i))
	}
	for _, test := range []struct {
		pool, otherName, other, settings, want string
		mostPools                              int
	}{
		{mostPools: 3},
		{mostPools: 2, want: "no room for a spare"},
		{mostPools: 2, pool: `,"count":0`},
		{mostPools: 2, otherName: spare, other: "," + lineage},
		{mostPools: 3, otherName: spare, want: "did not make"},
		{mostPools: 3, otherName: spare, other: `,"orchestratorVersion":"1.36.3",` + lineage, want: "does not downgrade"},
		{mostPools: 3, pool: `,"provisioningState":"Failed"`, want: "resume it"},
		{mostPools: 3, pool: `,"tags":{` + strings.Join(manyTags, ",") + `}`, want: "45 of the 50 tags"},
		{mostPools: 3, pool: `,"mode":"System"`, settings: `"maxSurge":0,"maxUnavailable":2`, want: "only System pool"},
		{mostPools: 3, pool: `,"mode":"System"`, settings: `"maxSurge":0,"maxUnavailable":1`},
		{mostPools: 3, pool: `,"mode":"System"`, other: `,"mode":"System"`, settings: `"maxSurge":0,"maxUnavailable":2`},
	} {
		pl, other := parsePool(t, "apps", `"count":2,"orchestratorVersion":"1.34.7"`+test.pool), parsePool(t, test.otherName, `"count":1`+test.other)
		var want []string
		if test.want != "" {
			want = []string{test.want}
		}
		expectFindings(t, fmt.Sprint(test), pl.reviewShift([]*pool{pl, other}, test.mostPools, "1.36.3", spec.Release{Version: "1.35.5"}, settingsWith(t, test.settings)), want...)
	}
}

func TestFreezesFollowTheWindowsOffset(t *testing.T) {
	var configuration armcontainerservice.MaintenanceConfigurationProperties
	must(t, json.Unmarshal([]byte(`{"notAllowedTime":[{"start":"2023-03-01T03:00:00Z","end":"2023-03-01T12:00:00Z"}],
		"maintenanceWindow":{"utcOffset":"+02:00","notAllowedDates":[{"start":"2022-12-23","end":"2023-01-03"}]}}`), &configuration))
	for now, want := range map[string]string{
		"2022-12-22 21:59:59": "0001-01-01 00:00:00",
		"2022-12-22 22:00:00": "2023-01-03 22:00:00",
		"2023-01-03 22:00:00": "0001-01-01 00:00:00",
		"2023-03-01 04:00:00": "2023-03-01 12:00:00",
	} {
		at, err := time.Parse(time.DateTime, now)
		must(t, err)
		if until, err := frozenUntil(configuration, at); err != nil || until.UTC().Format(time.DateTime) != want {
			t.Errorf("at %s: frozen until %s, %v", now, until, err)
		}
	}
}

func TestResolveRollback(t *testing.T) {
	current, o := spec.Release{Version: "1.36.3", Image: "new"}, offer{latestImage: "new"}
	for _, test := range []struct {
		earlier  spec.Release
		strategy spec.Strategy
		want     string
	}{
		{current, spec.Reimage, "1.36.3 (new) <nil>"},
		{spec.Release{Version: "1.35.5", Image: "old"}, spec.Replace, "1.35.5 (new) <nil>"},
		{spec.Release{Version: "1.35.5", Image: "old"}, spec.Native, "use strategy replace"},
		{spec.Release{Version: "1.36.3", Image: "old"}, spec.Replace, "no strategy can"},
		{spec.Release{Version: "1.33.9"}, spec.Replace, "2 minors behind"},
	} {
		if got := fmt.Sprintln(o.resolveRollback(current, "1.36.3", test.earlier, test.strategy)); !strings.Contains(got, test.want) {
			t.Errorf("%+v: got %s", test, got)
		}
	}
}
