package spec

import (
	"cmp"
	"maps"
	"regexp"
	"slices"
	"strconv"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/poolroll/poolroll/internal/rules/flaw"
	"github.com/poolroll/poolroll/internal/text"
)

// An upgrade's name is part of workflow IDs, and one token of a NATS subject.
var upgradeName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9_-]{0,62}$`)

const (
	maxNameLength = 255
	maxStages     = 100
)

// Validate returns the first rule that u breaks, with its place and the remedy.
//
//workflowcheck:ignore Labels are sorted, and selectors are parsed as in StageOf.
func (u Upgrade) Validate() error { return u.check().AsError() }

func (u Upgrade) check() *flaw.Flaw {
	if found := cmp.Or(
		flaw.UnlessEqual("apiVersion", u.APIVersion, APIVersion),
		flaw.UnlessEqual("kind", u.Kind, KindUpgrade),
		checkUpgradeName(u.Name),
		u.Target.check(),
		u.topSettings().check(),
		u.Defaults.check().Under("defaults"),
		checkFailureBudget(&u.FailureBudget),
		u.checkLists(),
		u.Maintenance.check(""),
		u.checkStages(),
		checkAddOns(u.AddOns),
		u.Hooks.check(Hooks{}, checkClusterHook),
	); found != nil {
		return found
	}
	return cmp.Or(u.checkClusters(), u.checkOn().Under("on"))
}

func checkUpgradeName(name string) *flaw.Flaw {
	switch {
	case name == "":
		return flaw.At("name", "missing; name the upgrade, as in \"name: spring-patch\"")
	case !upgradeName.MatchString(name):
		return flaw.At("name", "%s cannot name an upgrade; use up to 63 of a-z, A-Z, 0-9, - and _, starting with a letter or digit",
			text.Quote(name))
	}
	return nil
}

// checkName checks the name of a cluster, pool or stage, and adds it to taken.
func checkName(what, name string, taken map[string]bool) *flaw.Flaw {
	switch {
	case name == "":
		return flaw.At("name", "missing; give the %s a name", what)
	case len(name) > maxNameLength:
		return flaw.At("name", "%s is too long; use at most %d bytes", text.Quote(name), maxNameLength)
	case !text.IsPlain(name):
		return flaw.At("name", "%s has an unprintable character, or a space at one end; remove it", text.Quote(name))
	case taken[name]:
		return flaw.At("name", "there is already a %s named %s; rename or remove one", what, text.Quote(name))
	}
	taken[name] = true
	return nil
}

func (u Upgrade) checkStages() *flaw.Flaw {
	if len(u.Stages) > maxStages {
		return flaw.At("stages", "there are %d; use at most %d", len(u.Stages), maxStages)
	}
	names := map[string]bool{}
	for i, stage := range u.Stages {
		if found := cmp.Or(checkName("stage", stage.Name, names), stage.check(), HooksOf(stage).check(Hooks{}, u.checkStageHook)); found != nil {
			return found.Under("stages", strconv.Itoa(i))
		}
	}
	return nil
}

func (s Stage) check() *flaw.Flaw {
	if _, err := labels.Parse(s.Selector); err != nil {
		return flaw.At("selector", "%s is not a label selector; write one such as env=staging or \"env in (dev,staging),tier!=db\"",
			text.Quote(s.Selector))
	}
	if s.Wait < 0 {
		return flaw.At("wait", "%s is negative; write 0 or more", s.Wait)
	}
	if IsRefused(s.AllowSelfApproval) && !s.Approval {
		return flaw.At("allowSelfApproval", "this stage waits for no approval; add \"approval: true\", or remove this key")
	}
	return checkFailureBudget(s.FailureBudget)
}

func checkFailureBudget(pools *int) *flaw.Flaw {
	if pools != nil && *pools < 0 {
		return flaw.At("failureBudget", "%d is negative; write 0 or more", *pools)
	}
	return nil
}

func (u Upgrade) checkClusters() *flaw.Flaw {
	if len(u.Clusters) == 0 {
		return flaw.At("clusters", "there are none; list at least one, with its name and one of aks, gke and eks")
	}
	names := map[string]bool{}
	staging := StagingOf(u)
	var earlier LocationIndex
	for i, cluster := range u.Clusters {
		index := strconv.Itoa(i)
		if found := cmp.Or(
			checkName("cluster", cluster.Name, names),
			cluster.checkEntry(),
			cluster.Maintenance.check(u.Maintenance.TimeZone),
			u.checkControlPlane(cluster),
			cluster.Hooks.check(u.Hooks, checkClusterHook),
		); found != nil {
			return found.Under("clusters", index)
		}
		if twin := earlier.Find(cluster.Location); twin >= 0 {
			return cluster.sameAs(u.Clusters[twin]).Under("clusters", index)
		}
		earlier.Add(cluster.Location)
		if staging.Of(cluster) < 0 {
			return flaw.At(index, "no stage selects %s; change its labels, or add a last stage with no selector",
				text.Quote(cluster.Name)).Under("clusters")
		}
		if found := cmp.Or(u.checkInherited(cluster, index), u.checkPlaceholders(cluster).Under("clusters", index)); found != nil {
			return found
		}
	}
	return nil
}

// sameAs refuses a cluster that is certainly an earlier one. The plan finds the rest.
func (c Cluster) sameAs(earlier Cluster) *flaw.Flaw {
	remedy := "list it once, with all its pools"
	if c.Cloud() == CloudEKS {
		remedy += ", or give it the profile or role of another account"
	}
	return flaw.At(Describe(c.Location).Key, "this is the same cluster as %s; %s", text.Quote(earlier.Name), remedy)
}

func (c Cluster) checkEntry() *flaw.Flaw {
	if found := cmp.Or(
		checkLabels(c.Labels),
		c.Location.check(),
		c.Target.check(),
		c.Overrides.check(),
		c.checkLists(),
		c.checkConcurrency(),
		checkAddresses(c.Terraform),
	); found != nil {
		return found
	}
	if c.Pools != nil && len(c.Pools) == 0 {
		return flaw.At("pools", "an empty list could mean every pool or none; leave out pools for every pool, or the cluster for none")
	}
	if c.Pools != nil && c.Karpenter != nil {
		return flaw.At("karpenter", "this cluster lists its pools, which alone decides; name its NodePools there, or remove pools")
	}
	names := map[string]bool{}
	for i, pool := range c.Pools {
		if found := cmp.Or(checkName("pool", pool.Name, names), pool.Target.check(), pool.check(), pool.checkLists()); found != nil {
			return found.Under("pools", strconv.Itoa(i))
		}
	}
	return nil
}

func (c Cluster) checkConcurrency() *flaw.Flaw {
	const key, most = "gkeUpgradeConcurrency", 100
	count := c.GKEUpgradeConcurrency
	switch {
	case count == nil:
	case c.Cloud() != CloudGKE:
		return flaw.At(key, "only GKE has this cap; remove it")
	case *count < 0 || *count > most:
		return flaw.At(key, "%d is outside GKE's range; write 1 to %d, or 0 to clear it", *count, most)
	}
	return nil
}

// checkLabels refuses labels that no selector could name.
func checkLabels(set map[string]string) *flaw.Flaw {
	const form = "use up to 63 letters, digits, -, _ and ., with a letter or digit at each end"
	for _, key := range slices.Sorted(maps.Keys(set)) {
		if len(validation.IsQualifiedName(key)) > 0 {
			return flaw.At("labels", "%s is not a label's key; %s", text.Quote(key), form)
		}
		if len(validation.IsValidLabelValue(set[key])) > 0 {
			return flaw.At(key, "%s is not a label's value; %s", text.Quote(set[key]), form).Under("labels")
		}
	}
	return nil
}

// checkInherited checks what each pool of a cluster ends up with.
func (u Upgrade) checkInherited(cluster Cluster, index string) *flaw.Flaw {
	pools := cluster.Pools
	if pools == nil {
		pools = []PoolChoice{{}}
	}
	for i, pool := range pools {
		subject := "cluster " + text.Quote(cluster.Name)
		if pool.Name != "" {
			subject = "pool " + text.Quote(pool.Name) + " of " + subject
		}
		settings := u.settingsOf(cluster, pool)
		// A file may be there only to recycle nodes.
		if u.targetOf(cluster, pool) == (Target{}) && settings.MaxNodeAge == 0 && !settings.ReplaceDrifted {
			const message = `%s has none; add one such as "target: {version: controlPlane}", here or at the top of the file`
			return flaw.At("target", message, subject).Under("clusters", index)
		}
		if settings.MaxSurge.Value == 0 && settings.MaxUnavailable.Value == 0 {
			// The default surge is not zero, so some level says so: blame the nearest.
			found := flaw.At("maxSurge", "maxSurge and maxUnavailable are both 0 for %s, so no node could be replaced; raise one of them", subject)
			switch {
			case pool.MaxSurge != nil:
				return found.Under("clusters", index, "pools", strconv.Itoa(i))
			case cluster.MaxSurge != nil:
				return found.Under("clusters", index)
			}
			return found.Under("defaults")
		}
	}
	return nil
}
