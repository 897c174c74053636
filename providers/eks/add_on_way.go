package eks

import (
	"fmt"
	"slices"
	"strings"

	"github.com/poolroll/poolroll/internal/lists"
	"github.com/poolroll/poolroll/internal/rules/runs"
	"github.com/poolroll/poolroll/internal/rules/spec"
	"github.com/poolroll/poolroll/providers/internal/parse"
	"github.com/poolroll/poolroll/providers/internal/skew"
)

// stepwise are the add-ons that AWS says to move one of their own minors at a time.
var stepwise = []string{"vpc-cni", "eks-pod-identity-agent"}

// compareAddOns counts the build too, so that eksbuild.10 follows eksbuild.9.
func compareAddOns(a, b string) int { return slices.Compare(parse.Numbers(a), parse.Numbers(b)) }

// addOnOffer has an add-on's versions that are compatible with a minor, oldest first. usual is EKS's default.
type addOnOffer struct {
	minor, usual string
	versions     []string
}

// addOnWay decides one add-on's versions along a route.
type addOnWay struct {
	name, installed string
	choice          spec.AddOn
	// offers are those of the hops or, once the control plane has arrived, the one of its own minor.
	offers  []addOnOffer
	arrived bool
	// failed is set if its last update has. It may then show the version that it has not reached.
	failed bool
}

// planFrom is plan, with the steps that come before the first hop if the add-on is not fit for the present minor.
func (w addOnWay) planFrom(present addOnOffer) (overdue []runs.AddOnStep, steps [][]runs.AddOnStep, findings []runs.Finding) {
	unfit := present.reaches(w.installed) && (w.failed || !slices.Contains(present.versions, w.installed))
	if w.arrived || w.choice.Skip || !unfit {
		steps, findings = w.plan()
		return nil, steps, findings
	}
	w.offers = slices.Concat([]addOnOffer{present}, w.offers)
	if steps, findings = w.plan(); len(steps) == 0 {
		return nil, nil, findings
	}
	return steps[0], steps[1:], findings
}

// plan returns the steps under each offer. An add-on stays as it is wherever a blocker has been waived.
func (w addOnWay) plan() (steps [][]runs.AddOnStep, findings []runs.Finding) {
	if w.choice.Skip {
		return nil, w.reviewSkip()
	}
	pin, findings := w.pin()
	if len(findings) > 0 {
		return nil, findings
	}
	steps = make([][]runs.AddOnStep, len(w.offers))
	at := w.installed
	for hop, offer := range w.offers {
		to := w.choose(hop, at, pin)
		if to == "" {
			findings = append(findings, w.noVersion(offer, at, pin))
			continue
		}
		path, gap := w.path(offer, at, to)
		if w.failed && hop == 0 && at == to {
			path = []string{to}
		}
		if gap != "" {
			findings = append(findings, w.obstacle(
				fmt.Sprintf("it moves one of its own minors at a time from %s to %s, and EKS has no %s for %s", at, to, gap, offer.minor),
				fmt.Sprintf("update it to %s or later before the control plane is upgraded, or waive this finding to leave it as it is", gap)))
			continue
		}
		for _, version := range path {
			steps[hop] = append(steps[hop], runs.AddOnStep{Name: w.name, From: at, To: version})
			at = version
		}
	}
	// One finding is enough for a waiver, and the later ones follow from it.
	return steps, findings[:min(1, len(findings))]
}

func (w addOnWay) reviewSkip() []runs.Finding {
	for _, offer := range w.offers {
		if !slices.Contains(offer.versions, w.installed) {
			return []runs.Finding{w.obstacle(
				fmt.Sprintf("the file skips it, and EKS does not list its %s as compatible with %s", w.installed, offer.minor),
				"update it yourself, or stop skipping it, or waive this finding")}
		}
	}
	return nil
}

// pin returns the file's version as EKS spells it, or "" if the file has none.
func (w addOnWay) pin() (string, []runs.Finding) {
	asked, target := w.choice.Version, w.offers[len(w.offers)-1]
	i := slices.IndexFunc(target.versions, func(version string) bool { return strings.TrimPrefix(version, "v") == strings.TrimPrefix(asked, "v") })
	switch {
	case asked == "":
		return "", nil
	case i < 0:
		fix := "remove the pin"
		if len(target.versions) > 0 {
			fix = fmt.Sprintf("pin one that is, such as %s, or remove the pin", target.versions[len(target.versions)-1])
		}
		return "", []runs.Finding{w.blocker(fmt.Sprintf("the file pins it to %s, which EKS does not list as compatible with %s", asked, target.minor), fix)}
	case compareAddOns(asked, w.installed) < 0:
		return "", []runs.Finding{w.blocker(
			fmt.Sprintf("the file pins it to %s, but it has %s, and poolroll takes no add-on back", asked, w.installed), "raise the pin, or remove it")}
	}
	return target.versions[i], nil
}

// choose returns the version for a hop, or "" if there is none. Asked again from there, it gives the same.
func (w addOnWay) choose(hop int, at, pin string) string {
	if pin != "" && hop == len(w.offers)-1 {
		return pin
	}
	offer := w.offers[hop]
	fit := lists.Filter(offer.versions, func(version string) bool {
		return compareAddOns(version, at) >= 0 && (pin == "" || compareAddOns(version, pin) <= 0)
	})
	// A version beyond all of a later hop's would leave it only the way down.
	for _, later := range w.offers[hop+1:] {
		if below := lists.Filter(fit, later.reaches); len(below) > 0 {
			fit = below
		}
	}
	switch {
	case len(fit) == 0:
		return ""
	case slices.Contains(fit, offer.usual):
		return offer.usual
	case slices.Contains(fit, at):
		return at
	}
	return newestOfMinor(fit, fit[0])
}

func (o addOnOffer) reaches(version string) bool {
	return len(o.versions) > 0 && compareAddOns(o.versions[len(o.versions)-1], version) >= 0
}

// newestOfMinor returns "" if none of the versions shares a minor with like.
func newestOfMinor(versions []string, like string) string {
	for _, version := range slices.Backward(versions) {
		if skew.SameMinor(version, like) {
			return version
		}
	}
	return ""
}

// path returns the versions after from, up to and with to, or else the add-on's own minor that the offer lacks.
func (w addOnWay) path(offer addOnOffer, from, to string) (path []string, gap string) {
	if from == to {
		return nil, ""
	}
	first, last := parse.Numbers(from), parse.Numbers(to)
	if slices.Contains(stepwise, w.name) && min(len(first), len(last)) > 1 && first[0] == last[0] {
		for minor := first[1] + 1; minor < last[1]; minor++ {
			line := fmt.Sprintf("v%d.%d", first[0], minor)
			version := newestOfMinor(offer.versions, line)
			if version == "" {
				return nil, line
			}
			path = append(path, version)
		}
	}
	return append(path, to), ""
}

func (w addOnWay) noVersion(offer addOnOffer, at, pin string) runs.Finding {
	message := fmt.Sprintf("EKS has no version of it for %s from %s on", offer.minor, at)
	if pin != "" {
		message = fmt.Sprintf("EKS has no version of it for %s between %s and its pin, %s", offer.minor, at, pin)
	}
	return w.obstacle(message, "wait for one, or remove the add-on, or waive this finding to leave it as it is")
}

// obstacle is only a warning when there is no hop left to stop.
func (w addOnWay) obstacle(message, fix string) runs.Finding {
	finding := w.blocker(message, fix)
	if w.arrived {
		finding.Severity, finding.Firm = runs.Warning, false
	}
	return finding
}

func (w addOnWay) blocker(message, fix string) runs.Finding {
	return runs.Finding{Code: spec.CodeAddOnIncompatible, Severity: runs.Blocker, Firm: true, Object: addOnObject(w.name), Message: message, Fix: fix}
}
