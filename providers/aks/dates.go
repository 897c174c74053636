package aks

import (
	"context"
	"regexp"
	"time"

	"github.com/poolroll/poolroll/internal/rules/inventory"
)

// calendar has each minor's end of life, and that under long-term support. No API of Azure's gives them.
// They are from learn.microsoft.com/azure/aks/supported-kubernetes-versions, where a month stands for its last day.
var calendar = map[string]struct{ standard, longTerm inventory.Day }{
	"1.29": {"2025-03-31", "2026-04-30"},
	"1.30": {"2025-08-22", "2026-07-31"},
	"1.31": {"2025-11-01", "2026-11-30"},
	"1.32": {"2026-03-31", "2027-03-31"},
	"1.33": {"2026-07-31", "2027-07-31"},
	"1.34": {"2026-11-30", "2027-11-30"},
	"1.35": {"2027-03-31", "2028-03-31"},
	"1.36": {"2027-06-30", "2028-06-30"},
	"1.37": {"2027-10-31", "2028-10-31"},
}

func (*provider) SupportDates(_ context.Context, minors []string) (map[string]inventory.Support, error) {
	dates := map[string]inventory.Support{}
	for _, minor := range minors {
		if ends, listed := calendar[minor]; listed {
			dates[minor] = inventory.Support{Standard: &ends.standard, Extended: &ends.longTerm}
		}
	}
	return dates, nil
}

// datedBuilds end an image's name, or its path in a gallery. The date of a security patch may follow, and is not the image's.
var datedBuilds = []struct {
	pattern *regexp.Regexp
	layout  string
}{
	{regexp.MustCompile(`[-/](20\d{4}\.\d\d)\.\d+(?:-[\d.]+)?$`), "200601.02"},
	{regexp.MustCompile(`(?i)windows.*[-/]\d{5}\.\d+\.(\d{6})$`), "060102"},
	{regexp.MustCompile(`[-/](20\d\d\.\d\d\.\d\d)$`), "2006.01.02"},
}

func (*provider) ImageDate(_ context.Context, image string) (time.Time, error) {
	for _, build := range datedBuilds {
		if match := build.pattern.FindStringSubmatch(image); match != nil {
			day, _ := time.Parse(build.layout, match[1]) // What is no date is unknown.
			return day, nil
		}
	}
	return time.Time{}, nil
}
