package spec

import (
	"cmp"
	"math"
	"net/url"
	"strconv"
	"strings"

	"github.com/poolroll/poolroll/internal/rules/flaw"
	"github.com/poolroll/poolroll/internal/text"
)

func (p Policy) checkLists() *flaw.Flaw {
	for i, waiver := range p.Waive {
		if found := waiver.check(); found != nil {
			return found.Under("waive", strconv.Itoa(i))
		}
	}
	names := map[string]bool{}
	for i, check := range p.Checks {
		if found := cmp.Or(checkName("check", check.Name, names), check.check()); found != nil {
			return found.Under("checks", strconv.Itoa(i))
		}
	}
	return nil
}

func (c Check) check() *flaw.Flaw {
	switch {
	case (c.HTTP == nil) == (c.Prometheus == nil):
		return flaw.At("name", "check %s needs exactly one of http and prometheus", text.Quote(c.Name))
	case c.TokenFrom != "" && !strings.HasPrefix(c.TokenFrom, CheckTokenPrefix):
		return flaw.At("tokenFrom", "write the name of an environment variable that starts with %s, and never the token itself", CheckTokenPrefix)
	case c.HTTP != nil:
		return cmp.Or(checkStep("timeout", &c.Timeout), checkURL(c.HTTP.URL).Under("http"))
	}
	return cmp.Or(checkStep("timeout", &c.Timeout), c.Prometheus.check().Under("prometheus"))
}

func (c PrometheusCheck) check() *flaw.Flaw {
	finite := func(bound *float64) bool { return bound == nil || !math.IsNaN(*bound) && !math.IsInf(*bound, 0) }
	switch {
	case strings.TrimSpace(c.Query) == "":
		return flaw.At("query", "missing; give a PromQL query")
	case c.Min == nil && c.Max == nil, !finite(c.Min), !finite(c.Max):
		return flaw.At("query", "nothing says which results pass; give a number as min, max or both")
	case c.Min != nil && c.Max != nil && *c.Min > *c.Max:
		return flaw.At("min", "it is above max, so nothing could pass; swap them")
	}
	return checkURL(c.URL)
}

// checkURL does not repeat the URL, which may hold a password.
func checkURL(text string) *flaw.Flaw {
	// Each cluster's own values are checked with the cluster. A digit may stand anywhere, also in a port.
	address, err := url.Parse(placeholder.ReplaceAllString(text, "1"))
	switch {
	case err != nil || address.Host == "" || address.Scheme != "http" && address.Scheme != "https":
		return flaw.At("url", "this is not a URL; write one that starts with http:// or https://")
	case address.User != nil:
		return flaw.At("url", "a password here would be stored in the upgrade's history; use tokenFrom")
	}
	return nil
}
