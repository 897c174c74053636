package rehearsal

import (
	"cmp"
	"slices"
	"time"

	"github.com/poolroll/poolroll/internal/rules/runs"
	"github.com/poolroll/poolroll/internal/rules/spec"
)

// Skip is time that a real upgrade would have spent at this moment of the rehearsal.
type Skip struct {
	At time.Time     `json:"at"`
	By time.Duration `json:"by"`
}

// skips turn the rehearsal's times into real ones. All else counts as long as it took.
type skips []Skip

func (s skips) between(from, to time.Time) time.Duration {
	length := to.Sub(from)
	for _, skip := range s {
		if skip.At.After(from) && !skip.At.After(to) {
			length += skip.By
		}
	}
	return length
}

// A wait is one of poolroll's own, which the sandbox's clock knows nothing of.
type wait struct {
	from, to time.Time
	lasts    spec.Duration
}

// with skips ahead at the end of each wait that has not lasted its real length by then. Waits that overlap so count once.
func (s skips) with(waits []wait) skips {
	all := slices.Clone(s)
	slices.SortFunc(waits, func(a, b wait) int { return a.to.Compare(b.to) })
	for _, w := range waits {
		if lacking := w.lasts.Std() - all.between(w.from, w.to); lacking > 0 {
			all = append(all, Skip{At: w.to, By: lacking})
		}
	}
	return all
}

// waitsOfNodes are the soaks, the delays for load balancers, and the drains that ran out of time.
func (p *performance) waitsOfNodes() (waits []wait) {
	for _, node := range p.report.Nodes {
		settings := p.settingsOf(node.Cluster, node.Pool)
		for _, span := range node.Spans {
			switch {
			case span.Step == runs.NodeSoak && !span.To.IsZero():
				waits = append(waits, wait{span.From, span.To, settings.Soak})
			case span.Step == runs.NodeReimage:
				waits = append(waits, wait{node.Spans[0].From, span.From, settings.LoadBalancerDelay})
			case p.timedOut(node, span):
				waits = append(waits, wait{span.From, p.endOf(span), settings.DrainTimeout})
			}
		}
	}
	return waits
}

func (p *performance) timedOut(node runs.NodeRecord, span runs.Span) bool {
	limit := p.tempo.shorten(p.settingsOf(node.Cluster, node.Pool)).DrainTimeout
	return span.Step == runs.NodeDrain && p.endOf(span).Sub(span.From) >= limit.Std()
}

func (p *performance) endOf(span runs.Span) time.Time { return cmp.Or(span.To, p.report.At) }

// waitsOfStages have no length in the rehearsal.
func (p *performance) waitsOfStages() (waits []wait) {
	for i := 1; i < len(p.File.Stages); i++ {
		var starts []time.Time
		for _, pool := range p.report.Pools {
			if pool.Stage == p.File.Stages[i].Name && !pool.Started.IsZero() {
				starts = append(starts, pool.Started)
			}
		}
		if len(starts) > 0 {
			first := slices.MinFunc(starts, time.Time.Compare)
			waits = append(waits, wait{first, first, p.File.Stages[i-1].Wait})
		}
	}
	return waits
}
