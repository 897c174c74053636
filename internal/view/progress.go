package view

import (
	"io"
	"time"

	"github.com/poolroll/poolroll/internal/rules/runs"
)

// Progress writes a line for each thing that changes.
type Progress struct {
	out io.Writer
	// shown is the last line about each upgrade, pool, node and note.
	shown  map[string]string
	notice string
	// reminded is when it last repeated the waits that have an end.
	reminded time.Time
}

const reminderInterval = 5 * time.Minute

// NewProgress returns a Progress that has shown nothing yet.
func NewProgress(out io.Writer) *Progress { return &Progress{out: out} }

// ShowsPermits is false: a pool's own line says that it waits for one.
func (*Progress) ShowsPermits() bool { return false }

// Close does nothing: the lines stay.
func (*Progress) Close() {}

// Show writes what is new in a scene.
func (p *Progress) Show(scene Scene) {
	status, now, current := scene.Status, scene.Now, map[string]string{}
	if p.Notice(scene.Notice, now); status.Name == "" {
		return
	}
	remind := now.Sub(p.reminded) >= reminderInterval
	if remind {
		p.reminded = now
	}
	show := func(subject, text string, wait runs.Wait) {
		if current[subject] = text; p.shown[subject] != text || remind && !wait.Until.IsZero() {
			line(p.out, "%s %s%s", now.Format(time.TimeOnly), text, clock(wait, now))
		}
	}
	show("", upgradeLine(status), status.Wait)
	for _, pool := range status.Pools {
		if pool.Phase == runs.PhasePending && pool.Waiting == "" {
			continue
		}
		name := pool.String()
		show(name, name+" "+poolLine(pool), pool.Wait)
		for _, node := range pool.Nodes {
			show(name+" "+node.Name, name+"   "+nodeLine(node), node.Wait)
		}
		for _, note := range pool.Notes {
			show(name+" "+note, name+" note: "+note, runs.Wait{})
		}
	}
	p.shown = current
}

// Notice writes a line about poolroll itself, unless it was the last one.
func (p *Progress) Notice(text string, now time.Time) {
	if text != "" && text != p.notice {
		line(p.out, "%s %s", now.Format(time.TimeOnly), text)
	}
	p.notice = text
}
