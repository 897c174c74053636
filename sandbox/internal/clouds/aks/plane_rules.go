package aks

import (
	"fmt"
	"slices"
	"strings"
	"time"
)

func notAllSpecified() *fault {
	return faultf("NotAllAgentPoolOrchestratorVersionSpecifiedAndUnchanged", "Using managed cluster api, all Agent pools' OrchestratorVersion "+
		"must be all specified or all unspecified. If all specified, they must be stay unchanged or the same with control plane.")
}

// poolsTakenAlong returns the pools that a PUT of the cluster upgrades with the control plane.
func (c *cluster) poolsTakenAlong(request clusterRequest, target string) (along []*pool, refusal *fault) {
	specified := 0
	for _, sent := range request.Properties.Pools {
		p := c.pools[sent.Name]
		switch {
		case p == nil:
			return nil, faultf("BadRequest", "A new agent pool was introduced. Adding agent pools to an existing cluster is not allowed through managed cluster operations.")
		case sent.Version == "":
			continue
		case sent.Version == p.version, sent.Version == minorOf(p.version):
		case sent.Version == target, sent.Version == minorOf(target):
			along = append(along, p)
		default:
			return nil, notAllSpecified()
		}
		specified++
	}
	channel := request.Properties.AutoUpgradeProfile.UpgradeChannel
	automatic := channel != "" && channel != "none" && target != c.version()
	if specified > 0 && specified < len(c.pools) || automatic && len(along) < len(c.pools) {
		return nil, notAllSpecified()
	}
	for _, p := range c.sortedPools() {
		if !slices.Contains(along, p) && minorNumber(target)-minorNumber(p.version) > maxSeededSkew {
			return nil, faultf("NodePoolMcVersionIncompatible", "Node pool version %s and control plane version %s are incompatible.", p.version, target)
		}
	}
	return along, nil
}

func minorNumber(text string) int { return number(strings.Split(text, ".")[1]) }

// checkDeprecatedAPIs is AKS's preflight. Like AKS, it does not say who made a call.
func (c *cluster) checkDeprecatedAPIs(request clusterRequest, target string) *fault {
	if override := request.Properties.UpgradeSettings.OverrideSettings; override.ForceUpgrade && time.Now().Before(override.Until) {
		return nil
	}
	var uses []string
	for _, api := range c.Spec.DeprecatedAPIs {
		removed := string(api.RemovedRelease)
		if removed != minorOf(target) || removed == c.Minor() || slices.Contains([]string{"get", "list", "watch"}, api.Verb) {
			continue
		}
		name := strings.TrimPrefix(api.Group+"."+api.Resource+"."+api.Version+"."+api.Verb, ".")
		uses = append(uses, fmt.Sprintf("\t* usage has been detected on API %s, and was recently seen at: %s, which will be removed in %s\n",
			name, time.Now().UTC().Truncate(time.Second), removed))
	}
	if len(uses) == 0 {
		return nil
	}
	count := "1 error"
	if len(uses) > 1 {
		count = fmt.Sprintf("%d errors", len(uses))
	}
	f := faultf("ValidationError", "Control Plane upgrade is blocked due to recent usage of a Kubernetes API deprecated in the specified version. "+
		"To bypass this error, set forceUpgrade in upgradeSettings.overrideSettings. Usage details: %s occurred:\n%s\n", count, strings.Join(uses, ""))
	f.Subcode = "UpgradeBlockedOnDeprecatedAPIUsage"
	return f
}
