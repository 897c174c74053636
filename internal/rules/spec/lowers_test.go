package spec_test

import (
	"testing"

	"github.com/poolroll/poolroll/internal/rules/spec"
)

func TestOnlyWhatIsKnownToBeOlderIsLower(t *testing.T) {
	for _, c := range []struct {
		from, to spec.Release
		want     bool
	}{
		{spec.Release{Version: "1.36"}, spec.Release{Version: "1.35"}, true},
		{spec.Release{Version: "1.36.10"}, spec.Release{Version: "1.36.9"}, true},
		{spec.Release{Version: "1.36.3-gke.1200"}, spec.Release{Version: "1.36.3-gke.999"}, true},
		{spec.Release{Version: "v1.36.3-eks-113cf36"}, spec.Release{Version: "1.35"}, true},
		{spec.Release{Version: "1.36", Pin: "1.36.3-20260301"}, spec.Release{Version: "1.36", Pin: "1.36.3-20260115"}, true},
		{spec.Release{Version: "v1.36.3-eks-113cf36"}, spec.Release{Version: "1.36"}, false},
		{spec.Release{Version: "1.35", Pin: "1.50.0-ffffffff"}, spec.Release{Version: "1.36", Pin: "1.49.0-00000000"}, false},
		{spec.Release{Version: "1.36", Image: "ami-0f"}, spec.Release{Version: "1.36", Image: "ami-01"}, false},
		{spec.Release{Version: "1.36"}, spec.Release{}, false},
	} {
		if got := spec.Lowers(c.from, c.to); got != c.want {
			t.Errorf("from %s to %s: got %t", c.from, c.to, got)
		}
	}
}
