package monitor

import (
	"context"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/poolroll/poolroll/internal/control"
	"github.com/poolroll/poolroll/internal/rules/runs"
)

// readTimeout is under Prometheus' usual 10 s for a scrape.
const readTimeout = 8 * time.Second

var (
	upgradePhase = prometheus.NewDesc("poolroll_upgrade_phase", "1 for the phase of each upgrade's latest run, and 0 for the others.", []string{"upgrade", "kind", "phase"}, nil)
	awaitsPerson = prometheus.NewDesc("poolroll_upgrade_awaits_person", "1 while the run, or a pool of it, waits for a person.", []string{"upgrade"}, nil)
	onlySkipped  = prometheus.NewDesc("poolroll_upgrade_only_skipped", "1 if the run has failed only for blockers, or for nodes that a person skipped.", []string{"upgrade"}, nil)
	upgradeStuck = prometheus.NewDesc("poolroll_upgrade_stuck_seconds", "For how long something has been stuck in a stage's wait, or 0.", []string{"upgrade"}, nil)
	poolLabels   = []string{"upgrade", "cluster", "pool"}
	poolPhase    = prometheus.NewDesc("poolroll_pool_phase", "1 for the phase of each pool.", append([]string{"phase"}, poolLabels...), nil)
	poolStuck    = prometheus.NewDesc("poolroll_pool_stuck_seconds", "For how long a drain or a check of the pool has been stuck, or 0.", poolLabels, nil)
	nodesLeft    = prometheus.NewDesc("poolroll_pool_nodes_left", "Machines that the pool's roll has yet to give up.", poolLabels, nil)
	statusRead   = prometheus.NewDesc("poolroll_status_readable", "1 if the upgrades could be read from Temporal for this scrape.", nil, nil)

	upgradePhases = []runs.Phase{runs.PhasePending, runs.PhaseRunning, runs.PhasePaused, runs.PhaseSucceeded, runs.PhaseFailed, runs.PhaseCancelled}
)

// ShowUpgrades adds gauges for the latest run of every upgrade. They are read at each scrape, so every worker shows the same.
func (m metrics) ShowUpgrades(client control.Client) {
	m.registry.MustRegister(&upgrades{client: client})
}

type upgrades struct {
	client control.Client
	// reading keeps many scrapers from multiplying the load on Temporal.
	reading sync.Mutex
}

func (*upgrades) Describe(descriptions chan<- *prometheus.Desc) {
	for _, description := range []*prometheus.Desc{upgradePhase, awaitsPerson, onlySkipped, upgradeStuck, poolPhase, poolStuck, nodesLeft, statusRead} {
		descriptions <- description
	}
}

func (u *upgrades) Collect(samples chan<- prometheus.Metric) {
	ctx, cancel := context.WithTimeout(context.Background(), readTimeout)
	defer cancel()
	u.reading.Lock()
	defer u.reading.Unlock()
	gauge := func(description *prometheus.Desc, value float64, labels ...string) {
		// A name that is no UTF-8 cannot be a label.
		if sample, err := prometheus.NewConstMetric(description, prometheus.GaugeValue, value, labels...); err == nil {
			samples <- sample
		}
	}
	latest, err := u.client.List(ctx)
	gauge(statusRead, oneIf(err == nil))
	for _, run := range latest {
		for _, phase := range upgradePhases {
			gauge(upgradePhase, oneIf(run.Phase == phase), run.Name, string(runs.KindOf(run.Status)), string(phase))
		}
		gauge(awaitsPerson, oneIf(run.AwaitsPerson != ""), run.Name)
		gauge(onlySkipped, oneIf(run.Blocked || run.OnlySkips), run.Name)
		gauge(upgradeStuck, longestStuck(run.Stuck), run.Name)
		for _, pool := range run.Pools {
			gauge(poolPhase, 1, string(pool.Phase), run.Name, pool.Cluster, pool.Name)
			gauge(poolStuck, longestStuck(pool.Stuck), run.Name, pool.Cluster, pool.Name)
			gauge(nodesLeft, float64(max(0, pool.Total-pool.Done)), run.Name, pool.Cluster, pool.Name)
		}
	}
}

func oneIf(holds bool) float64 {
	if holds {
		return 1
	}
	return 0
}

func longestStuck(all []runs.Stuck) (seconds float64) {
	for _, stuck := range all {
		seconds = max(seconds, time.Since(stuck.Since).Seconds())
	}
	return seconds
}
