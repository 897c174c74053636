package rehearsal

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/poolroll/poolroll/internal/rules/runs"
	"github.com/poolroll/poolroll/internal/rules/spec"
)

// The speeds that a person can ask for.
const (
	DefaultSpeed = 120
	MostSpeed    = 1000
)

// leastTimeout is the least to which a timeout is shortened. Kubernetes and poolroll get no faster, and need room in it.
const leastTimeout = time.Minute

// Speed is how many times faster than real time the sandbox's waits pass.
type Speed struct {
	Idle float64 `json:"idle"`
	// Draining is what the drain timeouts are divided by, so that they end when they would.
	Draining float64 `json:"draining"`
}

// Tempo is how a script is played.
type Tempo struct {
	Timings
	Speed Speed `json:"speed"`
	// Hopeful is set if the boot is only assumed, and shorter than usual for the sake of a timeout.
	Hopeful bool `json:"-"`
}

// TempoOf fills in the timings that are zero. One that is only assumed must not fail a roll, so it stays well within the file's timeouts.
func TempoOf(s Script, given Timings, speed float64) (Tempo, error) {
	t := Tempo{Speed: Speed{Idle: speed, Draining: speed}}
	boot := spec.Duration(runs.AssumedBoot)
	for _, pool := range s.Pools {
		settings := s.settingsOf(pool.Cluster, pool.Name)
		if given.Boot >= settings.ProvisionTimeout {
			return t, fmt.Errorf("--boot %s is not under the provisionTimeout of %s/%s, %s, so no roll could finish; raise that",
				given.Boot, pool.Cluster, pool.Name, settings.ProvisionTimeout)
		}
		boot = min(boot, third(settings.ProvisionTimeout))
		if settings.MaxUnavailable.Value > 0 {
			// A drain may then wait for a machine.
			boot = min(boot, third(settings.DrainTimeout))
		}
		t.Speed.Draining = min(t.Speed.Draining, max(1, float64(settings.DrainTimeout)/float64(leastTimeout)))
	}
	t.Boot, t.Hopeful = cmp.Or(given.Boot, boot), given.Boot == 0 && boot.Std() < runs.AssumedBoot
	t.Delete = cmp.Or(given.Delete, min(spec.Duration(runs.AssumedDelete), third(t.Boot)))
	return t, nil
}

func third(d spec.Duration) spec.Duration {
	return spec.Duration(cmp.Or((d.Std() / 3).Truncate(time.Second), (d.Std() / 3).Round(time.Millisecond)))
}

func (s Script) settingsOf(cluster, pool string) spec.Settings {
	return s.File.SettingsFor(s.File.Clusters[s.indexOf(cluster)], pool)
}

func (s Script) indexOf(cluster string) int {
	return slices.IndexFunc(s.File.Clusters, func(c spec.Cluster) bool { return c.Name == cluster })
}

// SandboxFile returns the sandbox in which a script is played.
func (t Tempo) SandboxFile(s Script) SandboxFile {
	file := SandboxFile{Speed: t.Speed, Clusters: slices.Clone(s.Sandbox)}
	for i := range file.Clusters {
		file.Clusters[i].Timings = t.Timings
	}
	return file
}

// UpgradeFile returns what is run there. locations are the sandbox's own, in the order of its clusters.
//
// It names every key that it keeps, since a saved script may come from anybody.
func (t Tempo) UpgradeFile(s Script, locations []spec.Location) spec.Upgrade {
	file := spec.Upgrade{APIVersion: spec.APIVersion, Kind: spec.KindUpgrade, Name: s.File.Name, FailureBudget: s.File.FailureBudget}
	for _, stage := range s.File.Stages {
		file.Stages = append(file.Stages, spec.Stage{Name: stage.Name, Selector: stage.Selector, FailureBudget: stage.FailureBudget})
	}
	for i, scripted := range s.File.Clusters {
		cluster := spec.Cluster{Name: scripted.Name, Labels: scripted.Labels, Location: locations[i]}
		for _, pool := range scripted.Pools {
			choice := spec.PoolChoice{Name: pool.Name, Target: pool.Target, Overrides: pool.Overrides, Policy: spec.Policy{Waive: pool.Waive}}
			short := t.shorten(s.File.SettingsFor(scripted, pool.Name))
			choice.DrainTimeout, choice.ProvisionTimeout = &short.DrainTimeout, &short.ProvisionTimeout
			choice.Soak, choice.LoadBalancerDelay = &short.Soak, &short.LoadBalancerDelay
			cluster.Pools = append(cluster.Pools, choice)
		}
		file.Clusters = append(file.Clusters, cluster)
	}
	return file
}

// shorten puts the waits that poolroll itself keeps on the sandbox's clock.
func (t Tempo) shorten(settings spec.Settings) spec.Settings {
	divided := func(d spec.Duration, by float64) spec.Duration {
		// A soak that became 0 would let pods leave early.
		return max(min(d, spec.Duration(time.Millisecond)), spec.Duration(time.Duration(float64(d)/by).Round(time.Millisecond)))
	}
	settings.DrainTimeout = divided(settings.DrainTimeout, t.Speed.Draining)
	settings.ProvisionTimeout = max(divided(settings.ProvisionTimeout, t.Speed.Draining), min(settings.ProvisionTimeout, spec.Duration(leastTimeout)))
	settings.Soak = divided(settings.Soak, t.Speed.Idle)
	settings.LoadBalancerDelay = divided(settings.LoadBalancerDelay, t.Speed.Idle)
	return settings
}
