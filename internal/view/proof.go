package view

import (
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/poolroll/poolroll/internal/doctor"
	"github.com/poolroll/poolroll/internal/probe"
)

// Proposal says what a proof will create.
func Proposal(out io.Writer, p doctor.Proposal) {
	line(out, "This will create in cluster %s, and then delete:", p.Pool.Cluster)
	line(out, "  the pool %s, a copy of %s, and a spare of that copy", p.Scratch.Name, p.Pool.Name)
	line(out, "  up to %d machines at a time (%s), which you pay for", doctor.MostMachines, p.Scratch.Machine)
	if p.Scratch.Beside != "" {
		line(out, "  %s", p.Scratch.Beside)
	}
	line(out, "  a Lease in kube-system")
	if p.Scratch.Joins {
		line(out, "The machines join the cluster with the taint %s, and are cordoned. DaemonSets that tolerate it will run there.", probe.ScratchTaint)
	} else {
		line(out, "The machines do not join the cluster.")
	}
	line(out, "The pool %s is only read. Up to five machines start and stop in turn, so this is not quick. Ctrl-C deletes the copy.", p.Pool.Name)
	if len(p.Earlier) > 0 {
		line(out, "First it will delete %s, which an earlier proof left, unless that is still running.", strings.Join(p.Earlier, " and "))
	}
	results(out, labelFailed, p.Pool.Cluster, p.Blockers)
}

// Proof writes what came of each step and assumption.
func Proof(out io.Writer, proof doctor.Proof) {
	summary := fmt.Sprintf("%d held, %d failed, %d not tried", proof.Count(probe.Held), proof.Count(probe.Failed), proof.Count(doctor.NotTried))
	if len(proof.Blockers) > 0 {
		results(out, labelFailed, proof.Cluster, proof.Blockers)
		line(out, "\n%s. Nothing was created.", summary)
		if proof.Scratch != "" {
			line(out, "If the permission test is wrong, --ignore-blockers goes ahead. The scratch pool may then be left for you to delete.")
		}
		return
	}

	rows := [][]string{{"RESULT", "TIME", "STEP", "DETAIL"}}
	for _, step := range proof.Steps {
		took := "-"
		if step.Took > 0 {
			took = measured(step.Took.Std())
		}
		rows = append(rows, []string{string(step.Outcome), took, step.Name, step.Detail})
	}
	line(out, "")
	table(out, rows)

	rows = [][]string{{"RESULT", "ASSUMPTION"}}
	for _, assumption := range proof.Assumptions {
		rows = append(rows, []string{string(assumption.Outcome), assumption.Name})
		if assumption.Detail != "" {
			rows = append(rows, []string{"", "  " + assumption.Detail})
		}
	}
	line(out, "")
	table(out, rows)

	// The failures come once more, since the tables are longer than a screen.
	for _, trial := range slices.Concat(proof.Steps, proof.Assumptions) {
		if trial.Outcome == probe.Failed {
			line(out, "\n%s: %s\n  %s", labelFailed, trial.Name, trial.Detail)
		}
	}
	if proof.Interrupted {
		summary = "Interrupted: " + summary
	}
	if len(proof.Left) == 0 {
		summary += ". Nothing is left of " + proof.Scratch
	}
	line(out, "\n%s.", summary)
}

// ScratchLeftovers writes the scratch pools that a clean-up would delete.
func ScratchLeftovers(out io.Writer, leftovers []doctor.Leftover) {
	for _, left := range leftovers {
		line(out, "%s:", left.PoolRef)
		line(out, "  empty and delete %s, which poolroll doctor --prove made", strings.Join(left.Groups, " and "))
	}
}
