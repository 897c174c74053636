package journey

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/poolroll/poolroll/internal/rules/runs"
	"github.com/poolroll/poolroll/internal/rules/spec"
	"github.com/poolroll/poolroll/internal/text"
)

// APIUse is the use of an API that a minor removes.
type APIUse struct {
	// Resource is empty where the source names only the minor.
	Group, Version, Resource string
	RemovedIn                string
	// Callers are user agents, where the source knows them.
	Callers []string
	// Source is for a message, such as "EKS's insights".
	Source string
}

// MetricSource is the Source of what the API server itself has counted.
const MetricSource = "the API server's metric"

// name is as kubectl takes it: resource.version.group.
func (u APIUse) name() string {
	return cmp.Or(strings.Trim(u.Resource+"."+u.Version+"."+u.Group, "."), "removed-in-"+u.RemovedIn)
}

// RemovedAPIs returns a blocker for each API in use that one of the hops removes, with all that the sources say of it.
func RemovedAPIs(uses []APIUse, hops []runs.Hop) (findings []runs.Finding) {
	if len(hops) == 0 {
		return nil
	}
	from, to := spec.MinorOf(hops[0].From), spec.MinorOf(hops[len(hops)-1].To)
	uses = slices.DeleteFunc(slices.Clone(uses), func(u APIUse) bool { return spec.MinorOf(u.RemovedIn) <= from || spec.MinorOf(u.RemovedIn) > to })
	slices.SortStableFunc(uses, func(a, b APIUse) int { return cmp.Compare(a.name(), b.name()) })
	for len(uses) > 0 {
		first := uses[0]
		var callers, sources []string
		for len(uses) > 0 && uses[0].name() == first.name() {
			callers = append(callers, uses[0].Callers...)
			sources = append(sources, uses[0].Source)
			uses = uses[1:]
		}
		by := "by a caller that is not known; the audit log's annotation k8s.io/removed-release names it"
		if len(callers) > 0 {
			by = "by " + text.JoinNames(distinct(callers))
		}
		findings = append(findings, runs.Finding{
			Code: spec.CodeRemovedAPI, Severity: runs.Blocker, Object: spec.Object{Kind: "API", Name: first.name()}, Firm: true,
			Message: fmt.Sprintf("%s removes it, and according to %s it is in use %s", first.RemovedIn, strings.Join(distinct(sources), " and "), by),
			Fix:     "move the caller to a newer API; the sources remember a use for up to 30 days, so once that is done, waive this finding",
		})
	}
	return findings
}

func distinct(words []string) []string { return slices.Compact(slices.Sorted(slices.Values(words))) }

// SourceUnread is the finding for a source of removed APIs that could not be read. Its name is for a waiver.
func SourceUnread(name string, why error) runs.Finding {
	return runs.Finding{
		Code: spec.CodeSourceUnread, Severity: runs.Blocker, Object: spec.Object{Kind: "Source", Name: name},
		Message: "it cannot be read, so it is not known whether a hop removes an API that is in use: " + why.Error(),
		Fix:     "grant what it needs, or check by other means and waive this finding",
	}
}

// ShortMemory warns if the API server started too lately for its metric to have seen a daily caller. Every hop restarts it.
func ShortMemory(started, now time.Time) []runs.Finding {
	up := now.Sub(started)
	if up >= 24*time.Hour {
		return nil
	}
	return []runs.Finding{{
		Code: spec.CodeSourceUnread, Severity: runs.Warning, Object: spec.Object{Kind: "Source", Name: "metrics"},
		Message: fmt.Sprintf("the API server started %s ago, and its metric knows of no use of a removed API before that", spec.Duration(up.Round(time.Second))),
		Fix:     "if an earlier plan named such an API, make sure that its caller was mended",
	}}
}
