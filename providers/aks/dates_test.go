package aks

import (
	"testing"
	"time"
)

func TestImagesAreDatedByTheirBuild(t *testing.T) {
	const unknown = "0001-01-01"
	for image, want := range map[string]string{
		"AKSUbuntu-2404gen2containerd-202607.09.0":                             "2026-07-09",
		"AKSUbuntu-2404gen2containerd-202607.09.0-2026.11.20":                  "2026-07-09",
		"AKSUbuntu-1804gen2containerd-2022.10.03":                              "2022-10-03",
		"AKSWindows-23H2-gen2-25398.2330.260513":                               "2026-05-13",
		"/CommunityGalleries/g/images/2204gen2containerd/versions/202401.09.1": "2024-01-09",
		"AKSUbuntu-2404gen2containerd-202613.45.0":                             unknown,
		"golden-1.2.3": unknown,
	} {
		if got, err := new(provider).ImageDate(t.Context(), image); err != nil || got.Format(time.DateOnly) != want {
			t.Errorf("%s: got %v, %v; want %s", image, got, err, want)
		}
	}
}

func TestAMinorBeyondTheCalendarHasNoDate(t *testing.T) {
	dates, err := new(provider).SupportDates(t.Context(), []string{"1.30", "1.99"})
	if err != nil || len(dates) != 1 || *dates["1.30"].Standard != "2025-08-22" || *dates["1.30"].Extended != "2026-07-31" {
		t.Errorf("got %+v, %v", dates, err)
	}
}
