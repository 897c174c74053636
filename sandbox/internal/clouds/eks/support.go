package eks

import "time"

// clusterVersion is an entry of DescribeClusterVersions. Its dates are seconds since the epoch.
type clusterVersion struct {
	Version  string `json:"clusterVersion"`
	Type     string `json:"clusterType"`
	Status   string `json:"versionStatus"`
	Standard int64  `json:"endOfStandardSupportDate"`
	Extended int64  `json:"endOfExtendedSupportDate"`
}

// supported gives a minor a year of extended support after the day on which the standard one ends.
func supported(minor string, year int, month time.Month, day int) clusterVersion {
	standard := time.Date(year, month, day, 0, 0, 0, 0, time.UTC)
	extended := standard.AddDate(1, 0, 0)
	version := clusterVersion{minor, "eks", "STANDARD_SUPPORT", standard.Unix(), extended.Unix()}
	switch now := time.Now(); {
	case now.After(extended):
		version.Status = "UNSUPPORTED"
	case now.After(standard):
		version.Status = "EXTENDED_SUPPORT"
	}
	return version
}

// describeClusterVersions has the dates of a recorded reply up to 1.34. The later ones are made up.
func (*region) describeClusterVersions(c restCall) (any, *apiError) {
	versions := []clusterVersion{
		supported("1.36", 2027, time.August, 2), supported("1.35", 2027, time.March, 27), supported("1.34", 2026, time.December, 2),
		supported("1.33", 2026, time.July, 29), supported("1.32", 2026, time.March, 23), supported("1.31", 2025, time.November, 26),
	}
	if c.FormValue("includeAll") != "true" {
		versions = where(versions, func(v clusterVersion) bool { return v.Status != "UNSUPPORTED" })
	}
	versions, next, refusal := page(versions, c.FormValue("nextToken"), c.FormValue("maxResults"), shortPage)
	return struct {
		Versions []clusterVersion `json:"clusterVersions"`
		Next     string           `json:"nextToken,omitempty"`
	}{versions, next}, refusal
}
