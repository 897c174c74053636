package doctor

import (
	"context"
	"fmt"

	"github.com/poolroll/poolroll/internal/probe"
	"github.com/poolroll/poolroll/internal/rules/nodepool"
	"github.com/poolroll/poolroll/internal/rules/runs"
	"github.com/poolroll/poolroll/internal/rules/spec"
)

// Proposal is what a proof would create.
type Proposal struct {
	// Pool is the real pool, which is only read.
	Pool nodepool.PoolRef
	// Scratch has no name if no copy can be made.
	Scratch probe.Scratch
	// Earlier are the groups that an earlier proof of this pool has left.
	Earlier []string
	// Blockers are why the copy cannot be made, or might not be deleted again.
	Blockers Results

	exam    *exam
	subject subject
}

// Propose works out a proof of one pool, and changes nothing. It fails only if it is interrupted, or with ErrNoPool.
func (d Doctor) Propose(ctx context.Context, file spec.Upgrade, cluster spec.Cluster, pool string) (Proposal, error) {
	e, options := d.newExam(file, cluster), runs.Options{Pools: []string{pool}}
	if err := e.survey(ctx, options); err != nil {
		return Proposal{}, err
	}
	if err := checkPoolNames([]*exam{e}, options); err != nil {
		return Proposal{}, err
	}
	p := Proposal{Pool: e.ref(pool), exam: e}
	switch {
	case !e.listed:
	case len(e.subjects) == 0 && pool == nodepool.ControlPlaneName:
		return Proposal{}, fmt.Errorf("%w: %s is the control plane, and --prove copies only a pool; name one with --pool", ErrNoPool, pool)
	case len(e.subjects) == 0:
		e.readFailed("listing the NodePools", pool, e.nodePools.unread)
	case e.subjects[0].karpenter:
		e.readFailed("making a scratch copy", pool, refuse("%s is a Karpenter NodePool, and --prove copies only a cloud's pools; "+
			"poolroll doctor without --prove tests the rights, and tries a NodeClaim as a dry run", pool))
	default:
		p.subject = e.subjects[0]
		p.Pool.Name = p.subject.pool
		p.planScratch(ctx)
		// Between them, these two strategies make every call that creates and deletes a scratch pool.
		own, replace := p.subject, p.subject
		own.settings, replace.settings = spec.Settings{Strategy: p.strategy()}, spec.Settings{Strategy: spec.Replace}
		e.subjects = []subject{own, replace}
		e.test(ctx)
	}
	for i, result := range e.report.Results {
		if result.Without == probe.ProofOnly {
			e.report.Results[i].Without = ""
		}
	}
	p.Blockers = e.report.Results.Stopping()
	return p, ctx.Err()
}

func (p *Proposal) planScratch(ctx context.Context) {
	e, group := p.exam, p.subject.group
	scratch, err := ask(ctx, e.Doctor, func(ctx context.Context) (probe.Scratch, error) { return e.cloud.PlanScratch(ctx, group.Name) })
	if group.Unsupported != "" {
		err = refuse("poolroll cannot roll it: %s", group.Unsupported)
	}
	if err != nil {
		e.readFailed("making a scratch copy", p.subject.pool, err)
		return
	}
	p.Scratch = scratch
	for _, left := range e.leftovers {
		if left.Name == scratch.Name {
			p.Earlier = left.Groups
		}
	}
}

// Untried returns the proof as it stands before anything is done.
func (p Proposal) Untried() Proof {
	proof := Proof{Cluster: p.Pool.Cluster, Pool: p.Pool.Name, Scratch: p.Scratch.Name, Assumptions: []Trial{}}
	for _, step := range (&prover{Proposal: p}).steps() {
		proof.Steps = append(proof.Steps, Trial{Name: string(step.name), Outcome: NotTried})
	}
	if p.exam.cloud != nil && p.way() == "" {
		for _, assumption := range p.exam.cloud.Assumptions() {
			proof.Assumptions = append(proof.Assumptions, Trial{Name: assumption.Claim, Outcome: NotTried, Support: assumption.Support, Detail: assumption.Untried})
		}
	}
	proof.Assumptions = append(proof.Assumptions, Trial{Name: steadySettings, Outcome: NotTried})
	return proof
}
