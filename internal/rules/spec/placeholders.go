package spec

import (
	"cmp"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/poolroll/poolroll/internal/rules/flaw"
	"github.com/poolroll/poolroll/internal/text"
)

// placeholderPattern also takes what is nearly one, so that it can be refused. Other braces are the check's own text.
const placeholderPattern = `\{\{\s*(?i:\.?(?:clu|lab|pool))[^{}]*\}\}?`

var (
	placeholder = regexp.MustCompile(placeholderPattern)
	// queryPart is a PromQL string, with the operator that makes it a regular expression, or else a placeholder outside one.
	queryPart = regexp.MustCompile(`(?:[=!]~\s*)?(?:"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|` + "`[^`]*`)|" + placeholderPattern)
	bareWord  = regexp.MustCompile(`^\w+$`)
)

// filler puts one cluster's name and labels into checks, and keeps the first reason why it could not.
type filler struct {
	cluster Cluster
	err     error
}

// fillChecks changes the list, but not what its checks point to. The file has been validated.
func fillChecks(checks []Check, cluster Cluster) []Check {
	f := filler{cluster: cluster}
	for i, check := range checks {
		checks[i] = f.check(check)
	}
	return checks
}

// checkPlaceholders refuses a cluster that cannot fill in one of its checks.
func (u Upgrade) checkPlaceholders(cluster Cluster) *flaw.Flaw {
	checks := slices.Concat(u.Checks, cluster.Checks)
	for _, pool := range cluster.Pools {
		checks = append(checks, pool.Checks...)
	}
	for _, check := range checks {
		f := filler{cluster: cluster}
		if f.check(check); f.err != nil {
			return flaw.At("name", "check %s of cluster %s: %v", text.Quote(check.Name), text.Quote(cluster.Name), f.err)
		}
	}
	return nil
}

func (f *filler) check(check Check) Check {
	if check.HTTP != nil {
		check.HTTP = &HTTPCheck{URL: f.url(check.HTTP.URL)}
	}
	if check.Prometheus != nil {
		filled := *check.Prometheus
		filled.URL = f.url(filled.URL)
		filled.Query = f.query(filled.Query)
		check.Prometheus = &filled
	}
	return check
}

func (f *filler) url(template string) string {
	if !strings.Contains(template, "{{") {
		return template
	}
	filled := f.fill(template, func(value string) string { return strings.ReplaceAll(url.QueryEscape(value), "+", "%20") })
	if checkURL(filled) != nil {
		f.fail("its name or a label cannot stand in that part of a URL; put it in the path or the query, or use another label")
	}
	return filled
}

func (f *filler) query(template string) string {
	if !strings.Contains(template, "{{") {
		return template
	}
	return queryPart.ReplaceAllStringFunc(template, func(part string) string {
		isRegexp, quote := part[0] == '=' || part[0] == '!', part[len(part)-1:]
		return f.fill(part, func(value string) string {
			if quote != `"` && quote != `'` {
				return f.unquoted(value)
			}
			if isRegexp {
				value = regexp.QuoteMeta(value)
			}
			return strings.NewReplacer(`\`, `\\`, quote, `\`+quote).Replace(value)
		})
	})
}

func (f *filler) unquoted(value string) string {
	if !bareWord.MatchString(value) {
		f.fail("%s would be read as PromQL; put the placeholder between double quotes", text.Quote(value))
	}
	return value
}

func (f *filler) fill(template string, escape func(string) string) string {
	return placeholder.ReplaceAllStringFunc(template, func(written string) string { return escape(f.valueOf(written)) })
}

func (f *filler) valueOf(written string) string {
	name, closed := strings.CutSuffix(strings.TrimPrefix(written, "{{"), "}}")
	name = strings.TrimSpace(name)
	key, isLabel := strings.CutPrefix(name, "labels.")
	value, hasLabel := f.cluster.Labels[key]
	switch {
	case name == "cluster":
		return f.cluster.Name
	case !isLabel || !closed:
		f.fail("%s is unknown; write {{cluster}} or {{labels.KEY}}", text.Quote(written))
	case !hasLabel:
		f.fail("it has no label %s; add that, or move the check to the clusters that have it", text.Quote(key))
	}
	return value
}

func (f *filler) fail(format string, args ...any) { f.err = cmp.Or(f.err, fmt.Errorf(format, args...)) }
