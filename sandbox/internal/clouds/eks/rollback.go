package eks

import (
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/poolroll/poolroll/sandbox/internal/cloud"
)

// rollbackRule is a reading of when EKS takes a node group back.
// Without one, any group goes to an older image, and to the previous minor.
type rollbackRule string

const (
	// rollbackOwn allows the previous minor only to a group that has run it.
	rollbackOwn rollbackRule = "own"
	// rollbackLate puts the control plane's upgrade, for the whole cluster, more than seven days back.
	rollbackLate rollbackRule = "late"
	// rollbackNever refuses every step back, as the API reference says.
	rollbackNever rollbackRule = "never"
)

// setRollbackRule covers a pool and its copies, whose names start alike.
func (r *region) setRollbackRule(pool string, rule rollbackRule) error {
	switch rule {
	case "":
	case rollbackOwn, rollbackLate, rollbackNever:
		r.rollbacks[pool] = rule
	default:
		return fmt.Errorf("eks: rollback must be %s, %s or %s", rollbackOwn, rollbackLate, rollbackNever)
	}
	return nil
}

func (r *region) rollbackRuleOf(n *nodegroup) rollbackRule {
	var longest string
	for pool := range r.rollbacks {
		if strings.HasPrefix(n.Name, pool) && len(pool) > len(longest) {
			longest = pool
		}
	}
	return r.rollbacks[longest]
}

// mayTake reports whether EKS lets a node group go to a release of Amazon's.
func (r *region) mayTake(n *nodegroup, release *image) bool {
	reading := r.rollbackRuleOf(n)
	switch {
	case slices.Index(catalog, release) >= slices.Index(catalog, n.image):
		return true
	case reading == rollbackNever:
		return false
	case release.minor == n.image.minor:
		return true
	case release.minor != cloud.MinorBefore(r.cluster.Minor()) || r.upgradedLongAgo():
		return false
	}
	return reading != rollbackOwn || slices.ContainsFunc(n.template.versions, func(v templateVersion) bool {
		return imageByID(v.Data.ImageID).minor == release.minor
	})
}

func (r *region) upgradedLongAgo() bool {
	return slices.Contains(slices.Collect(maps.Values(r.rollbacks)), rollbackLate)
}

// controlPlaneUpgrade is the one update that each cluster has had.
func (r *region) controlPlaneUpgrade() *update {
	age := time.Hour
	if r.upgradedLongAgo() {
		age = 8 * 24 * time.Hour
	}
	return &update{
		ID: "5a3c1f0e-7b42-3d96-8e15-c0ffee000001", Type: "VersionUpdate", Status: "Successful", CreatedAt: epoch() - age.Seconds(),
		Errors: []updateError{}, Params: []updateParam{{"Version", r.cluster.Minor()}, {"PlatformVersion", "eks.1"}},
	}
}

// routeClusterUpdates takes the calls on updates that name no node group.
func (r *region) routeClusterUpdates(request *http.Request) (call, bool) {
	if r == nil || request.Method != http.MethodGet || request.URL.Query().Has("nodegroupName") {
		return call{}, false
	}
	rest, found := strings.CutPrefix(request.URL.Path, "/clusters/"+r.ClusterName+"/updates")
	if rest == "" {
		return call{service: "eks", action: "ListUpdates", handle: func() (any, *apiError) {
			return map[string][]string{"updateIds": {r.controlPlaneUpgrade().ID}}, nil
		}}, found
	}
	return call{service: "eks", action: "DescribeUpdate", handle: func() (any, *apiError) {
		if upgrade := r.controlPlaneUpgrade(); rest == "/"+upgrade.ID {
			return map[string]*update{"update": upgrade}, nil
		}
		return nil, notFound("No update found for ID: %s", strings.TrimPrefix(rest, "/"))
	}}, found
}
