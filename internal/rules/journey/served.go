package journey

import (
	"strings"

	"k8s.io/apimachinery/pkg/version"

	"github.com/poolroll/poolroll/internal/rules/spec"
)

// Served returns the version whose APIs a server offers. One that emulates an earlier minor has no patch of that.
func Served(info version.Info) string {
	own := strings.TrimPrefix(info.GitVersion, "v")
	emulated := info.EmulationMajor + "." + strings.TrimSuffix(info.EmulationMinor, "+")
	if minor := spec.MinorOf(emulated); minor > 0 && minor != spec.MinorOf(own) {
		return emulated
	}
	return own
}

// Serves reports whether a server has arrived at a version. A cloud may give it a later patch by itself.
func Serves(served, wanted string) bool {
	return spec.MinorOf(served) == spec.MinorOf(wanted) && !spec.Lowers(spec.Release{Version: wanted}, spec.Release{Version: served})
}
