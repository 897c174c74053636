package eks

import (
	"fmt"
	"maps"
	"slices"
	"strings"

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

func (r *region) beganLongAgo() bool {
	return slices.Contains(slices.Collect(maps.Values(r.rollbacks)), rollbackLate)
}

func (r *region) upgradedLongAgo() bool {
	return r.beganLongAgo() && !slices.ContainsFunc(r.plane.upgrades, func(u *update) bool { return u.Status == updateSuccessful })
}
