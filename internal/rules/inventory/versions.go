package inventory

import (
	"regexp"

	"github.com/poolroll/poolroll/internal/rules/spec"
)

var minorPattern = regexp.MustCompile(`^1\.\d+`)

// Minor turns 1.36.3-gke.100 into 1.36, and what is no version into "".
func Minor(version string) string { return minorPattern.FindString(version) }

func minorsBehind(version, controlPlane string) *int {
	if Minor(version) == "" || Minor(controlPlane) == "" {
		return nil
	}
	return new(spec.MinorOf(controlPlane) - spec.MinorOf(version))
}

func isBelow(version, other string) bool {
	return spec.Lowers(spec.Release{Version: other}, spec.Release{Version: version})
}

// statedVersion is the version that a target names with no provider's help, or "".
func statedVersion(target spec.Target, controlPlane string) string {
	switch target.Version {
	case spec.VersionLatestPatch:
		return ""
	case spec.VersionControlPlane:
		// An image's kubelet need not have the control plane's patch.
		return Minor(controlPlane)
	}
	return target.Version
}
