package eks

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/poolroll/poolroll/internal/rules/spec"
)

// offersOf takes each minor's versions, from 1.35 on. A star marks the default.
func offersOf(lines ...string) (offers []addOnOffer) {
	for i, line := range lines {
		offer := addOnOffer{minor: shiftMinor("1.35", i)}
		for _, word := range strings.Fields(line) {
			version, usual := strings.CutSuffix(word, "*")
			offer.versions = append(offer.versions, version)
			if usual {
				offer.usual = version
			}
		}
		slices.SortFunc(offer.versions, compareAddOns)
		offers = append(offers, offer)
	}
	return offers
}

func TestAnAddOnsWay(t *testing.T) {
	dns := offersOf("v1.11.0 v1.12.0* v1.13.0", "v1.12.0 v1.13.0* v1.14.0")
	cni := offersOf("v1.19.0 v1.20.1 v1.20.4 v1.21.0 v1.22.0*")
	for title, c := range map[string]struct {
		name, installed string
		choice          spec.AddOn
		offers          []addOnOffer
		steps, blocker  string
	}{
		"to each default":      {installed: "v1.10.0", offers: dns, steps: "0:v1.12.0 1:v1.13.0"},
		"ahead of the default": {installed: "v1.13.0", offers: dns},
		"ahead, and withdrawn": {installed: "v1.13.5", offers: dns[1:], steps: "0:v1.14.0"},
		"builds are numbers":   {installed: "v1.1.0-eksbuild.10", offers: offersOf("v1.1.0-eksbuild.9* v1.1.0-eksbuild.10")},
		"not past a later hop": {installed: "v1.0.0", offers: offersOf("v1.1.0 v1.3.0*", "v1.2.0*"), steps: "0:v1.1.0 1:v1.2.0"},
		"none for a hop":       {installed: "v1.0.0", offers: offersOf("v1.1.0*", ""), steps: "0:v1.1.0", blocker: "no version of it for 1.36"},
		"only older ones":      {installed: "v2.0.0", offers: dns, blocker: "no version of it for 1.35"},
		"pinned":               {installed: "v1.10.0", choice: spec.AddOn{Version: "1.14.0"}, offers: dns, steps: "0:v1.12.0 1:v1.14.0"},
		"pinned below the default": {
			installed: "v1.0.0", choice: spec.AddOn{Version: "v1.1.0"}, offers: offersOf("v1.1.0 v1.2.0*", "v1.1.0 v1.2.0*"), steps: "0:v1.1.0",
		},
		"pinned lower":          {installed: "v1.13.0", choice: spec.AddOn{Version: "v1.12.0"}, offers: dns, blocker: "takes no add-on back"},
		"pinned, incompatible":  {installed: "v1.10.0", choice: spec.AddOn{Version: "v1.11.0"}, offers: dns, blocker: "compatible with 1.36"},
		"skipped":               {installed: "v1.12.0", choice: spec.AddOn{Skip: true}, offers: dns},
		"skipped, incompatible": {installed: "v1.11.0", choice: spec.AddOn{Skip: true}, offers: dns, blocker: "compatible with 1.36"},
		"a minor at a time":     {name: "vpc-cni", installed: "v1.19.0", offers: cni, steps: "0:v1.20.4 0:v1.21.0 0:v1.22.0"},
		"a minor is missing":    {name: "eks-pod-identity-agent", installed: "v1.17.0", offers: cni, blocker: "no v1.18 for 1.35"},
	} {
		t.Run(title, func(t *testing.T) {
			way := addOnWay{name: c.name, installed: c.installed, choice: c.choice, offers: c.offers}
			steps, findings := way.plan()
			var got []string
			for hop := range steps {
				for _, step := range steps[hop] {
					got = append(got, fmt.Sprintf("%d:%s", hop, step.To))
					way.installed = step.To
				}
			}
			if strings.Join(got, " ") != c.steps {
				t.Errorf("the steps are %v, want %s", got, c.steps)
			}
			if (len(findings) == 1) != (c.blocker != "") || c.blocker != "" && !strings.Contains(findings[0].Message, c.blocker) {
				t.Errorf("the findings are %v, want %q", findings, c.blocker)
			}
			way.offers, way.arrived = way.offers[len(way.offers)-1:], true
			if due, _ := way.plan(); len(slices.Concat(due...)) > 0 {
				t.Errorf("after its steps, %v is due", due)
			}
		})
	}
}

func TestAnAddOnThatAHopHasLeftUndoneComesBeforeTheNext(t *testing.T) {
	offers := offersOf("v1.11.0 v1.12.0*", "v1.12.0 v1.13.0*")
	for want, way := range map[string]addOnWay{
		"[] [[{ v1.11.0 v1.13.0}]]":                   {installed: "v1.11.0"},
		"[{ v1.10.0 v1.12.0}] [[{ v1.12.0 v1.13.0}]]": {installed: "v1.10.0"},
		"[{ v1.12.0 v1.12.0}] [[{ v1.12.0 v1.13.0}]]": {installed: "v1.12.0", failed: true},
		"[] [[{ v1.13.0 v1.13.0}]]":                   {installed: "v1.13.0", failed: true, arrived: true},
	} {
		way.offers = offers[1:]
		overdue, steps, findings := way.planFrom(offers[0])
		if got := fmt.Sprint(overdue, steps); got != want || len(findings) > 0 {
			t.Errorf("got %s and %v, want %s", got, findings, want)
		}
	}
}
