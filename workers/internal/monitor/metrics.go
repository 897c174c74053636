package monitor

import (
	"reflect"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"

	"github.com/poolroll/poolroll/activities"
	"github.com/poolroll/poolroll/internal/rules/runs"
	"github.com/poolroll/poolroll/providers"
	"github.com/poolroll/poolroll/workers/internal/webhook"
)

// metrics have no label that a user names, so their number is bounded.
type metrics struct {
	registry                                        *prometheus.Registry
	activities, cloudFailures, milestones, requests *prometheus.CounterVec
	durations                                       *prometheus.HistogramVec
	running                                         prometheus.Gauge
}

func newMetrics() metrics {
	counter := func(name, help string, labels ...string) *prometheus.CounterVec {
		return prometheus.NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, labels)
	}
	m := metrics{
		registry:      prometheus.NewRegistry(),
		activities:    counter("poolroll_activities_total", "Attempts of activities that have ended.", "activity", "outcome"),
		cloudFailures: counter("poolroll_cloud_failures_total", "Attempts of activities that ended on a cloud's failure.", "kind"),
		milestones:    counter("poolroll_milestones_total", "Life-cycle events stored in NATS.", "level", "change"),
		requests:      counter("poolroll_webhook_requests_total", "Requests to the incoming webhook.", "result"),
		durations: prometheus.NewHistogramVec(prometheus.HistogramOpts{
			Name: "poolroll_activity_duration_seconds", Help: "How long attempts of activities took.",
			Buckets: []float64{.01, .05, .25, 1, 2.5, 6, 15, 30, 90},
		}, []string{"activity"}),
		running: prometheus.NewGauge(prometheus.GaugeOpts{Name: "poolroll_activities_running", Help: "Activities that are running now."}),
	}
	m.registry.MustRegister(m.activities, m.cloudFailures, m.milestones, m.requests, m.durations, m.running,
		collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	return m
}

// startWorkerCounters starts each at zero, so that a query sees the first of each as an increase.
func (m metrics) startWorkerCounters() {
	for method := range reflect.TypeFor[*activities.Activities]().Methods() {
		// Close is no activity.
		if method.Type.NumOut() > 0 {
			for _, outcome := range []string{outcomeOK, outcomeFailed, outcomeInterrupted} {
				m.activities.WithLabelValues(method.Name, outcome)
			}
		}
	}
	for _, kind := range []providers.Kind{
		providers.Busy, providers.Throttled, providers.Unavailable, providers.NoCapacity, providers.Gone, providers.Denied, providers.Refused, kindObstacle,
	} {
		m.cloudFailures.WithLabelValues(string(kind))
	}
	for _, level := range []runs.MilestoneLevel{runs.LevelUpgrade, runs.LevelPool, runs.LevelNode} {
		for _, change := range runs.ChangesAt(level) {
			m.milestones.WithLabelValues(string(level), string(change))
		}
	}
}

// WebhookCounter returns a function that counts a request. Every result starts
// at zero, so that a query sees the first of each as an increase.
func (m metrics) WebhookCounter() func(webhook.Result) {
	for _, result := range webhook.Results {
		m.requests.WithLabelValues(string(result))
	}
	return func(result webhook.Result) { m.requests.WithLabelValues(string(result)).Inc() }
}
