// These rules run inside workflows, so a different answer can break a replay. See "Changing a workflow" in docs/crashes.md.

package spec

import (
	"cmp"
	"slices"
	"time"
)

// DefaultSettings returns the settings of a file that gives none.
func DefaultSettings() Settings {
	return Settings{
		Strategy:         Reimage,
		MaxSurge:         Amount{Value: 10, Percent: true},
		DrainTimeout:     Duration(30 * time.Minute),
		ProvisionTimeout: Duration(15 * time.Minute),
		OnDrainTimeout:   OnTimeoutFail,
		EvictEarly:       true,
	}
}

// SettingsFor returns a pool's settings. Each comes from the nearest level that
// gives it: the pool, its cluster, the file's defaults, DefaultSettings.
func (u Upgrade) SettingsFor(cluster Cluster, pool string) Settings {
	return u.settingsOf(cluster, PoolChoiceOf(cluster, pool))
}

func (u Upgrade) settingsOf(cluster Cluster, pool PoolChoice) Settings {
	return pool.over(cluster.over(u.Defaults.over(u.topSettings()))).settings()
}

// topSettings are those that a file may also give outside its defaults.
func (u Upgrade) topSettings() Overrides {
	return Overrides{AllowDowngrade: u.AllowDowngrade, MaxNodeAge: u.MaxNodeAge, ReplaceDrifted: u.ReplaceDrifted}
}

// over returns o, with what it lacks taken from base.
func (o Overrides) over(base Overrides) Overrides {
	return Overrides{
		Strategy:          cmp.Or(o.Strategy, base.Strategy),
		MaxSurge:          cmp.Or(o.MaxSurge, base.MaxSurge),
		MaxUnavailable:    cmp.Or(o.MaxUnavailable, base.MaxUnavailable),
		DrainTimeout:      cmp.Or(o.DrainTimeout, base.DrainTimeout),
		Soak:              cmp.Or(o.Soak, base.Soak),
		ProvisionTimeout:  cmp.Or(o.ProvisionTimeout, base.ProvisionTimeout),
		OnDrainTimeout:    cmp.Or(o.OnDrainTimeout, base.OnDrainTimeout),
		MaxQuarantined:    cmp.Or(o.MaxQuarantined, base.MaxQuarantined),
		BarePods:          cmp.Or(o.BarePods, base.BarePods),
		SecondReplica:     cmp.Or(o.SecondReplica, base.SecondReplica),
		LoadBalancerDelay: cmp.Or(o.LoadBalancerDelay, base.LoadBalancerDelay),
		HoldBetweenShifts: cmp.Or(o.HoldBetweenShifts, base.HoldBetweenShifts),
		EvictEarly:        cmp.Or(o.EvictEarly, base.EvictEarly),
		StuckAfter:        cmp.Or(o.StuckAfter, base.StuckAfter),
		AllowDowngrade:    cmp.Or(o.AllowDowngrade, base.AllowDowngrade),
		MaxNodeAge:        cmp.Or(o.MaxNodeAge, base.MaxNodeAge),
		ReplaceDrifted:    cmp.Or(o.ReplaceDrifted, base.ReplaceDrifted),
	}
}

// settings fills what o lacks from DefaultSettings.
func (o Overrides) settings() Settings {
	base := DefaultSettings()
	return Settings{
		Strategy:          cmp.Or(o.Strategy, base.Strategy),
		MaxSurge:          *cmp.Or(o.MaxSurge, &base.MaxSurge),
		MaxUnavailable:    *cmp.Or(o.MaxUnavailable, &base.MaxUnavailable),
		DrainTimeout:      cmp.Or(*cmp.Or(o.DrainTimeout, &base.DrainTimeout), base.DrainTimeout),
		Soak:              *cmp.Or(o.Soak, &base.Soak),
		ProvisionTimeout:  *cmp.Or(o.ProvisionTimeout, &base.ProvisionTimeout),
		MaxQuarantined:    *cmp.Or(o.MaxQuarantined, &base.MaxQuarantined),
		BarePods:          o.BarePods,
		SecondReplica:     *cmp.Or(o.SecondReplica, &base.SecondReplica),
		LoadBalancerDelay: *cmp.Or(o.LoadBalancerDelay, &base.LoadBalancerDelay),
		HoldBetweenShifts: *cmp.Or(o.HoldBetweenShifts, &base.HoldBetweenShifts),
		EvictEarly:        *cmp.Or(o.EvictEarly, &base.EvictEarly),
		OnDrainTimeout:    cmp.Or(o.OnDrainTimeout, base.OnDrainTimeout),
		StuckAfter:        *cmp.Or(o.StuckAfter, &base.StuckAfter),
		RefuseDowngrade:   IsRefused(o.AllowDowngrade),
		MaxNodeAge:        *cmp.Or(o.MaxNodeAge, &base.MaxNodeAge),
		ReplaceDrifted:    *cmp.Or(o.ReplaceDrifted, &base.ReplaceDrifted),
	}
}

// IsRefused reports whether a key that allows something by default is false.
func IsRefused(allow *bool) bool { return allow != nil && !*allow }

const defaultStuckAfter = Duration(5 * time.Minute)

// StuckAfter is when people are told of a wait that has this timeout. They get at least half of it to act in.
func StuckAfter(settings Settings, timeout Duration) time.Duration {
	return min(cmp.Or(settings.StuckAfter, defaultStuckAfter), timeout/2).Std()
}

// SurgeOf is how many extra machines the settings allow a pool of this size. It is never more than the size.
func SurgeOf(settings Settings, size int) int { return min(settings.MaxSurge.Of(size), size) }

// CheckTimeout is how long a check may fail.
func CheckTimeout(check Check) Duration { return cmp.Or(check.Timeout, DefaultCheckTimeout) }

// PoolChoiceOf returns the file's entry for a pool, or an empty one.
func PoolChoiceOf(c Cluster, pool string) PoolChoice {
	for _, choice := range c.Pools {
		if choice.Name == pool {
			return choice
		}
	}
	return PoolChoice{}
}

// AllStages returns the file's stages, or the one with no name that takes their place.
func (u Upgrade) AllStages() []Stage {
	if len(u.Stages) == 0 {
		return []Stage{{}}
	}
	return u.Stages
}

// StageOf returns the index of the first stage that selects the cluster, or 0
// if there are no stages. It returns -1 if none does, which Validate refuses.
// It parses the selectors at each call, so use StagingOf for many clusters.
func (u Upgrade) StageOf(cluster Cluster) int { return StagingOf(u).Of(cluster) }

// CalendarFor returns a cluster's rules. Its own windows take the place of the
// file's, and the exclusions of both hold.
func (u Upgrade) CalendarFor(cluster Cluster) Calendar {
	shared := u.Maintenance
	own := cluster.Maintenance
	own.TimeZone = cmp.Or(own.TimeZone, shared.TimeZone)
	if len(own.Windows) > 0 {
		shared.Windows = nil
	}
	return slices.DeleteFunc(Calendar{shared, own}, func(m Maintenance) bool { return len(m.Windows)+len(m.Exclusions) == 0 })
}
