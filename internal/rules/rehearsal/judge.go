package rehearsal

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/poolroll/poolroll/internal/rules/drains"
	"github.com/poolroll/poolroll/internal/rules/runs"
	"github.com/poolroll/poolroll/internal/rules/spec"
)

// performance is a script as it was played.
type performance struct {
	Script
	tempo  Tempo
	report runs.Report
	record Record
	// skips are the sandbox's, with poolroll's own waits.
	skips skips
}

// Judge says what a run in the sandbox means for the real one, and gives its report at real speed.
func Judge(s Script, tempo Tempo, report runs.Report, record Record) (Result, runs.Report) {
	p := &performance{Script: s, tempo: tempo, report: report, record: record}
	p.skips = skips(record.Skips).with(append(p.waitsOfNodes(), p.waitsOfStages()...))

	result := Unplayed(s)
	result.Tempo, result.Doubts = tempo, p.doubts()
	result.Time = p.length(report.Started, report.At) + s.Unrehearsed
	switch {
	case report.Blocked:
		result.Outcome, result.Message = Blocked, report.Message
	case report.Phase != runs.PhaseSucceeded:
		result.Outcome, result.Message = Sticks, cmp.Or(report.Message, "it would wait for a person")
	}
	for _, pool := range report.Pools {
		result.Pools = append(result.Pools, p.resultOf(pool))
	}
	result.Workloads = p.workloads()
	for _, workload := range result.Workloads {
		result.Moves += workload.Moves
	}
	return result, p.atRealSpeed(result.Pools)
}

func (p *performance) length(from, to time.Time) spec.Duration {
	if from.IsZero() {
		return 0
	}
	return spec.Duration(p.skips.between(from, cmp.Or(to, p.report.At)).Round(100 * time.Millisecond))
}

func (p *performance) recordOf(cluster string) clusterRecord {
	return p.record.Clusters[p.Sandbox[p.indexOf(cluster)].Name]
}

func (p *performance) resultOf(status runs.PoolStatus) PoolResult {
	i := slices.IndexFunc(p.Pools, func(pool ScriptedPool) bool { return pool.Cluster == status.Cluster && pool.Name == status.Name })
	var zones []string
	for name, realName := range p.recordOf(status.Cluster).RealZones {
		zones = append(zones, name, realName)
	}
	inRealZones := strings.NewReplacer(zones...).Replace
	pool := PoolResult{
		ScriptedPool: p.Pools[i], Phase: status.Phase, Size: status.Size, Time: p.length(status.Started, status.Ended),
		PeakMachines: p.recordOf(status.Cluster).PeakMachines[labelOf(status.Name)], Message: inRealZones(status.Message),
	}
	if !status.Phase.Ended() {
		pool.Message = inRealZones(status.Waiting)
	}
	for _, note := range status.Notes {
		pool.Notes = append(pool.Notes, inRealZones(note))
	}
	for _, pod := range status.Forced {
		pool.Notes = append(pool.Notes, "forces out "+pod)
	}
	source := p.settingsOf(status.Cluster, status.Name)
	if short := p.tempo.shorten(source); pool.Message != "" && short.DrainTimeout != source.DrainTimeout {
		pool.Notes = append(pool.Notes, fmt.Sprintf("its message has the rehearsal's timeouts: %s stands for the drainTimeout of %s, and %s for the provisionTimeout of %s",
			short.DrainTimeout, source.DrainTimeout, short.ProvisionTimeout, source.ProvisionTimeout))
	}
	return pool
}

// workloads come with those that are short for longest first. A shortage goes by the sandbox's clock alone, as its pods do.
func (p *performance) workloads() []WorkloadResult {
	all := []WorkloadResult{}
	for _, cluster := range p.File.Clusters {
		for _, recorded := range p.recordOf(cluster.Name).Workloads {
			workload := WorkloadResult{Cluster: cluster.Name, Workload: recorded.Workload}
			if !HasShortages(workload) {
				recorded.Shortages = nil
			}
			for _, spell := range recorded.Shortages {
				length := spec.Duration(skips(p.record.Skips).between(spell.From, spell.To).Round(100 * time.Millisecond))
				if spell.To.IsZero() || spell.To.Sub(spell.From) >= leastTimeout/2 {
					// It has lasted through a timeout.
					length = max(0, p.length(spell.From, spell.To))
				}
				workload.Short += length
				workload.Longest = max(workload.Longest, length)
			}
			all = append(all, workload)
		}
	}
	slices.SortFunc(all, func(a, b WorkloadResult) int {
		return cmp.Or(cmp.Compare(b.Short, a.Short), cmp.Compare(a.Cluster, b.Cluster), cmp.Compare(a.String(), b.String()))
	})
	return all
}

// doubts name a hopeful boot, and the drains that ran out of the rehearsal's time while they were still getting on, with real time to spare.
func (p *performance) doubts() (doubts []string) {
	if p.tempo.Hopeful {
		doubts = append(doubts, fmt.Sprintf("A real machine often needs %s to join, which the file's timeouts hardly allow, so the rehearsal took %s. Give your own time with --boot.",
			spec.Duration(runs.AssumedBoot), p.tempo.Boot))
	}
	for _, node := range p.report.Nodes {
		limit := p.settingsOf(node.Cluster, node.Pool).DrainTimeout
		for _, span := range node.Spans {
			end := p.endOf(span)
			gettingOn := end.Sub(p.recordOf(node.Cluster).LastMoves[node.Node]) < end.Sub(span.From)/4
			if counted := skips(p.record.Skips).between(span.From, end); p.timedOut(node, span) && gettingOn && counted < limit.Std()*9/10 {
				doubts = append(doubts, fmt.Sprintf("Pods were still leaving %s when its shortened timeout ran out, after %s of the real %s. Rehearse with --speed %.0f to be sure.",
					node.Node, spec.Duration(counted.Round(time.Second)), limit, max(1, p.tempo.Speed.Draining/4)))
			}
		}
	}
	return doubts
}

// atRealSpeed returns the report as the real upgrade would have it, had that begun when the rehearsal did.
func (p *performance) atRealSpeed(pools []PoolResult) runs.Report {
	moved := func(at time.Time) time.Time {
		if at.IsZero() {
			return at
		}
		return p.report.Started.Add(p.skips.between(p.report.Started, at))
	}
	status := p.report.Status
	status.Ended, status.LeftOut, status.Pools = moved(status.Ended), nil, slices.Clone(status.Pools)
	for i := range status.Pools {
		pool := &status.Pools[i]
		pool.Started, pool.Ended = moved(pool.Started), moved(pool.Ended)
		pool.From, pool.To = spec.Release{Version: pools[i].From}, spec.Release{Version: pools[i].To}
		pool.Message, pool.Notes = pools[i].Message, pools[i].Notes
	}
	var nodes []runs.NodeRecord
	for _, node := range p.report.Nodes {
		nodes = append(nodes, p.stretched(node, moved))
	}
	report := runs.NewReport(status, p.File, runs.Options{}, nodes, moved(p.report.At))
	report.OldNodes, report.Terraform = p.report.OldNodes, nil
	return report
}

// stretched makes each of a drain's waits longer by as much as the whole drain.
func (p *performance) stretched(node runs.NodeRecord, moved func(time.Time) time.Time) runs.NodeRecord {
	factor := 1.0
	node.Spans, node.Costs = slices.Clone(node.Spans), slices.Clone(node.Costs)
	for i, span := range node.Spans {
		if end := p.endOf(span); span.Step == runs.NodeDrain && end.After(span.From) {
			factor = float64(p.skips.between(span.From, end)) / float64(end.Sub(span.From))
		}
		node.Spans[i].From, node.Spans[i].To = moved(span.From), moved(span.To)
	}
	for i, cost := range node.Costs {
		node.Costs[i] = drains.WaitTime{Object: cost.Object, Time: spec.Duration(float64(cost.Time) * factor)}
	}
	return node
}
