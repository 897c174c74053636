package spec

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"time"

	"github.com/poolroll/poolroll/internal/rules/flaw"
	"github.com/poolroll/poolroll/internal/text"
)

// longestStep is the limit on one node's drain, and on its soak.
const longestStep = Duration(24 * time.Hour)

var (
	capital       = regexp.MustCompile(`[A-Z]`)
	targetVersion = regexp.MustCompile(`^v?[0-9]+\.[0-9]+(\.[0-9]+([-+][0-9A-Za-z.-]+)?)?$`)
	// No cloud runs 1.3, but tools that read YAML numbers turn 1.30 into it.
	clippedVersion = regexp.MustCompile(`^v?1\.[1-9]$`)
)

// Validate checks settings given on the command line. Its error names the flag.
func (o Overrides) Validate() error {
	if found := o.check(); found != nil {
		flag := strings.ToLower(capital.ReplaceAllString(found.Path[0], "-$0"))
		return fmt.Errorf("--%s: %s", flag, found.Message)
	}
	if o.MaxSurge != nil && o.MaxSurge.Value == 0 && o.MaxUnavailable != nil && o.MaxUnavailable.Value == 0 {
		return errors.New("--max-surge and --max-unavailable are both 0, so no node could be replaced; raise one of them")
	}
	return nil
}

func (o Overrides) check() *flaw.Flaw {
	return cmp.Or(
		checkStrategy(o.Strategy),
		checkAmount("maxSurge", o.MaxSurge),
		checkAmount("maxUnavailable", o.MaxUnavailable),
		checkStep("drainTimeout", o.DrainTimeout),
		checkStep("soak", o.Soak),
		checkProvisionTimeout(o.ProvisionTimeout),
		checkTimeoutAction(o.OnDrainTimeout),
		checkAmount("maxQuarantined", o.MaxQuarantined),
		checkBarePods(o.BarePods),
		checkStep("loadBalancerDelay", o.LoadBalancerDelay),
		checkStep("stuckAfter", o.StuckAfter),
		checkNodeAge(o.MaxNodeAge),
	)
}

func checkNodeAge(age *Duration) *flaw.Flaw {
	if age != nil && *age < 0 {
		return flaw.At("maxNodeAge", "%s is negative; write an age such as 30d, or 0 for no limit", age)
	}
	return nil
}

func checkStrategy(strategy Strategy) *flaw.Flaw {
	if _, err := ParseStrategy(string(strategy)); strategy != "" && err != nil {
		return flaw.At("strategy", "%v", err)
	}
	return nil
}

func checkAmount(key string, amount *Amount) *flaw.Flaw {
	if amount == nil {
		return nil
	}
	if err := amount.check(); err != nil {
		return flaw.At(key, "%v", err)
	}
	return nil
}

func checkStep(key string, d *Duration) *flaw.Flaw {
	switch {
	case d == nil:
		return nil
	case *d < 0:
		return flaw.At(key, "%s is negative; write 0 or more", d)
	case *d > longestStep:
		return flaw.At(key, "%s is over the limit for one node; write %s or less", d, longestStep)
	}
	return nil
}

func checkProvisionTimeout(d *Duration) *flaw.Flaw {
	if d != nil && *d <= 0 {
		return flaw.At("provisionTimeout", "%s gives a machine no time to join; write more than 0, or leave it out for %s",
			d, DefaultSettings().ProvisionTimeout)
	}
	return nil
}

func checkTimeoutAction(action TimeoutAction) *flaw.Flaw {
	switch action {
	case "", OnTimeoutFail, OnTimeoutQuarantine, OnTimeoutPause, OnTimeoutForce:
		return nil
	}
	return flaw.At("onDrainTimeout", "%s is not an action; write fail, quarantine, pause or force", text.Quote(string(action)))
}

func (t Target) check() *flaw.Flaw {
	var found *flaw.Flaw
	switch {
	case clippedVersion.MatchString(t.Version):
		found = flaw.At("version", "no cloud runs %[1]s; if you mean %[1]s0, write \"%[1]s0\"", t.Version)
	case t.Version != "" && t.Version != VersionControlPlane && t.Version != VersionLatestPatch && !targetVersion.MatchString(t.Version):
		found = flaw.At("version", "%s is not a version; write a minor such as 1.36, an exact version such as 1.36.3, %s or %s",
			text.Quote(t.Version), VersionLatestPatch, VersionControlPlane)
	case t.Image == VersionLatestPatch:
		found = flaw.At("image", "%[1]s is a version; write \"version: %[1]s\"", t.Image)
	case !text.IsPlain(t.Image) || len(t.Image) > maxNameLength:
		found = flaw.At("image", "%s is not an image; write %s, or the cloud's name for one", text.Quote(t.Image), ImageLatest)
	}
	return found.Under("target")
}

func checkBarePods(action BarePodAction) *flaw.Flaw {
	switch action {
	case "", BarePodsBlock, BarePodsEvict, BarePodsWait:
		return nil
	}
	return flaw.At("barePods", "%s is not an action; write block, evict or wait", text.Quote(string(action)))
}
