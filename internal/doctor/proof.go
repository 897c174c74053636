package doctor

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/poolroll/poolroll/internal/probe"
	"github.com/poolroll/poolroll/internal/rules/nodepool"
	"github.com/poolroll/poolroll/internal/rules/spec"
)

// NotTried is the outcome of what a proof did not come to, or could not show.
const NotTried probe.Outcome = "not tried"

// Proof is what came of rolling a scratch pool.
type Proof struct {
	Cluster string `json:"cluster"`
	Pool    string `json:"pool"`
	Scratch string `json:"scratch,omitempty"`
	// Blockers kept the proof from beginning.
	Blockers    Results `json:"blockers,omitempty"`
	Steps       []Trial `json:"steps"`
	Assumptions []Trial `json:"assumptions"`
	Interrupted bool    `json:"interrupted,omitempty"`
	// Left names the scratch groups that may still exist.
	Left []string `json:"left,omitempty"`
}

// Trial is a step or an assumption, and what came of it.
type Trial struct {
	Name    string        `json:"name"`
	Outcome probe.Outcome `json:"outcome"`
	// Detail is what was seen, the cloud's words, or why it was not tried.
	Detail  string        `json:"detail,omitempty"`
	Took    spec.Duration `json:"took,omitzero"`
	Support probe.Support `json:"support,omitempty"`
}

// Count counts the blockers, steps and assumptions that have an outcome.
func (p Proof) Count(outcome probe.Outcome) int {
	count := len(slices.DeleteFunc(slices.Concat(p.Steps, p.Assumptions), func(t Trial) bool { return t.Outcome != outcome }))
	if outcome == probe.Failed {
		count += len(p.Blockers)
	}
	return count
}

// Session is how a proof is watched and stopped.
type Session struct {
	// Tell gets each line of progress.
	Tell func(string)
	// Transcript may be nil.
	Transcript *Transcript
	// Abandon ends the proof at once, and leaves what has not been deleted.
	Abandon context.Context
}

// prover takes a scratch pool through a roll's calls.
type prover struct {
	*scratch
	Proposal
	proof Proof

	// first is the scratch group as it was made, and target what it is rolled to.
	first  nodepool.Group
	target spec.Release
	// made is set from the first call that may have created something.
	made bool
	// known are the groups' settings after the last step.
	known nodepool.GroupSettings
	// noNative says why the cloud's own roll is not tried, if it is not.
	noNative error
}

// Prove rolls the scratch pool, and deletes it however that ends, also when ctx does.
// It fails only if it could not begin.
func (p Proposal) Prove(ctx context.Context, session Session) (Proof, error) {
	ref := p.Pool
	ref.Name = p.Scratch.Name
	s := &scratch{Doctor: p.exam.Doctor, ref: ref, settings: p.subject.settings, tell: session.Tell, transcript: session.Transcript, abandon: session.Abandon}
	defer s.close()
	if err := s.claim(ctx); err != nil {
		return Proof{}, err
	}
	prover := &prover{scratch: s, Proposal: p, proof: p.Untried()}
	prover.run(ctx)
	return prover.proof, nil
}

func (p *prover) run(ctx context.Context) {
	steps := p.steps()
	last := len(steps) - 1
	for i, step := range steps[:last] {
		if ctx.Err() != nil || !p.take(ctx, i, step) {
			break
		}
	}
	if !p.take(context.WithoutCancel(ctx), last, steps[last]) {
		p.proof.Left = p.groups
		if len(p.groups) == 0 && p.made {
			p.proof.Left = []string{p.ref.Name}
		}
	}
	p.proof.Interrupted = ctx.Err() != nil
	for _, trial := range p.proof.Assumptions {
		p.transcript.line("%s: %s %s", trial.Outcome, trial.Name, trial.Detail)
	}
}

// take reports whether the proof can go on.
func (p *prover) take(ctx context.Context, place int, step step) bool {
	p.tell(fmt.Sprintf("%d of %d: %s", place+1, len(p.proof.Steps), step.name))
	p.transcript.line("step: %s", step.name)
	began := time.Now()
	seen, err := step.take(ctx)

	trial := p.trialOf(step.name)
	trial.Took = spec.Duration(time.Since(began).Round(100 * time.Millisecond))
	trial.conclude(seen.detail, err)
	p.transcript.line("%s: %s", trial.Outcome, trial.Detail)
	if trial.Outcome == probe.Failed {
		p.tell("  failed: " + trial.Detail)
	}
	p.judgeAssumptions(ctx, step.name, seen, err)
	return err == nil || errors.Is(err, probe.ErrNotTried)
}

func (p *prover) trialOf(step probe.Step) *Trial {
	return &p.proof.Steps[slices.IndexFunc(p.proof.Steps, func(t Trial) bool { return t.Name == string(step) })]
}

func (t *Trial) conclude(detail string, err error) {
	switch {
	case err == nil:
		t.Outcome, t.Detail = probe.Held, detail
	case errors.Is(err, context.Canceled):
		t.Outcome, t.Detail = NotTried, "interrupted"
	case errors.Is(err, probe.ErrNotTried):
		t.Outcome, t.Detail = NotTried, strings.TrimPrefix(err.Error(), probe.ErrNotTried.Error()+": ")
	default:
		t.Outcome, t.Detail = probe.Failed, err.Error()
	}
}

// untried is why something is not tried.
type untried string

func (u untried) Error() string { return string(u) }
func (untried) Unwrap() error   { return probe.ErrNotTried }

// aside is a failure on the way to a step's own call, which says nothing about the step's assumptions.
type aside struct {
	what  string
	cause error
}

func (a aside) Error() string { return a.what + ": " + a.cause.Error() }
func (a aside) Unwrap() error { return a.cause }

// readPool reads the scratch pool whole. One that has been deleted is the zero Pool.
func (p *prover) readPool(ctx context.Context) (nodepool.Pool, error) {
	var groups []nodepool.Group
	for _, name := range p.groups {
		group, err := p.read(ctx, name)
		if err != nil {
			return nodepool.Pool{}, err
		}
		groups = append(groups, group)
	}
	if len(groups) == 0 {
		return nodepool.Pool{}, nil
	}
	pool, err := nodepool.Find(groups, p.ref.Name)
	if err != nil {
		return pool, refuse("%v", err)
	}
	return pool, nil
}
