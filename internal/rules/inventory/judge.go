package inventory

import (
	"time"

	"github.com/poolroll/poolroll/internal/rules/nodepool"
	"github.com/poolroll/poolroll/internal/rules/spec"
)

// judge decides which of one pool's Nodes are outdated.
type judge struct {
	PoolReading
	// wanted is the resolved release or, failing that, the version that the file states.
	wanted spec.Release
	aged   spec.Renewal
}

func newJudge(pool PoolReading, controlPlane string, now time.Time) judge {
	j := judge{PoolReading: pool, wanted: spec.Release{Version: statedVersion(pool.Asked, controlPlane)}}
	if pool.Resolved != nil {
		j.wanted = *pool.Resolved
	}
	j.aged = nodepool.RenewalAsk{Settings: pool.Settings, Now: now}.For(nodepool.Pool{}, pool.Members)
	// Drift is a reason of its own.
	j.aged.Drifted = false
	return j
}

func (j judge) target() Target {
	return Target{Covered: j.Covered, TargetVersion: known(j.wanted.Version), TargetImage: known(j.wanted.Image), Refused: j.Refused}
}

// verdict is true for any one reason, false if none can apply, and otherwise nil.
func (j judge) verdict(m nodepool.Member) (outdated *bool, reasons []Reason) {
	reasons = j.releaseReasons(m.Runs)
	if nodepool.IsRenewed(m, j.aged) {
		reasons = append(reasons, ByAge)
	}
	if m.Drift != "" {
		reasons = append(reasons, ByDrift)
	}
	if len(reasons) == 0 && !j.seesAll(m) {
		return nil, reasons
	}
	return new(len(reasons) > 0), reasons
}

func (j judge) releaseReasons(runs spec.Release) []Reason {
	reasons := []Reason{}
	// A node that is ahead is outdated only where the file would really take it back.
	if rolls := j.Covered && j.Resolved != nil; !rolls && isBelow(j.wanted.Version, runs.Version) {
		return reasons
	}
	differs := runs.Version != "" && !spec.VersionAdmits(j.wanted.Version, runs.Version)
	if isBelow(runs.Version, j.wanted.Version) || differs && j.Resolved != nil {
		reasons = append(reasons, ByVersion)
	}
	if runs.Image != "" && !(spec.Release{Image: j.wanted.Image}).Admits(runs) {
		reasons = append(reasons, ByImage)
	}
	return reasons
}

// seesAll reports whether everything that could make a Node outdated was looked at.
func (j judge) seesAll(m nodepool.Member) bool {
	versionSeen := j.wanted.Version == "" || Minor(m.Runs.Version) != ""
	if j.Manager == nodepool.OtherManager {
		// It has no group to drift from, and nobody to say what its latest image or patch is.
		return versionSeen && j.Asked.Image == "" && j.Asked.Version != spec.VersionLatestPatch
	}
	imageSeen := j.wanted.Image == "" || m.Runs.Image != ""
	return j.Resolved != nil && m.ID != "" && versionSeen && imageSeen
}
