// These rules run inside workflows, so a different answer can break a replay. See "Changing a workflow" in docs/crashes.md.

package spec

import (
	"regexp"
	"strings"
)

// Admits reports whether a machine that runs actual is at release r. A part
// that r leaves empty admits anything.
func (r Release) Admits(actual Release) bool {
	if actual.Unseen {
		return true
	}
	return VersionAdmits(r.Version, actual.Version) && (r.Image == "" || strings.EqualFold(baseImage(r.Image), baseImage(actual.Image)))
}

// patchedImage is an AKS image and the date of a security patch, which AKS applies to running nodes by itself.
var patchedImage = regexp.MustCompile(`(?i)^(AKS.*-\d+\.\d+\.\d+)-\d{4}\.\d\d\.\d\d$`)

func baseImage(image string) string { return patchedImage.ReplaceAllString(image, "$1") }

func (r Release) String() string {
	switch {
	case r.Version+r.Image == "" && (r.Unseen || r.Renewal != Renewal{}):
		return "what its settings give"
	case r.Image == "":
		return r.Version
	case r.Version == "":
		return r.Image
	}
	return r.Version + " (" + r.Image + ")"
}

// VersionAdmits reports whether actual is wanted or a more exact form of it:
// "1.36" admits "v1.36.3-eks-1a2b", and "1.3" does not.
func VersionAdmits(wanted, actual string) bool {
	rest, found := strings.CutPrefix(strings.TrimPrefix(actual, "v"), wanted)
	return wanted == "" || found && (rest == "" || strings.ContainsAny(rest[:1], ".-+"))
}
