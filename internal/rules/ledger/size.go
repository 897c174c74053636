package ledger

import (
	"fmt"
	"slices"
	"time"

	"github.com/poolroll/poolroll/internal/rules/nodepool"
	"github.com/poolroll/poolroll/internal/text"
)

// readLag is how long a cloud's reads may still show a number that poolroll has changed.
const readLag = time.Minute

// Circumstances are those of a reading.
type Circumstances struct {
	Now time.Time
	// Autoscales reports whether a live autoscaler may have resized the original, if nothing held it. It is rarely called.
	Autoscales func() bool
}

// Span is a range of numbers of machines.
type Span struct {
	Least int `json:"least"`
	Most  int `json:"most"`
}

func (s Span) has(n int) bool { return s.Least <= n && n <= s.Most }

func (s Span) with(other Span) Span { return Span{min(s.Least, other.Least), max(s.Most, other.Most)} }

// Aim is how many machines poolroll has left a group aiming for. It is a range while a change has yet to show.
type Aim struct {
	// Known is set once the group has been fenced or resized.
	Known bool `json:"known,omitempty"`
	Span
	// Asked is set from the start of a resize until it has ended well.
	Asked *int `json:"asked,omitempty"`
	// Removing is the latest batch, which a retry must not count twice.
	Removing []string `json:"removing,omitempty"`
	// Recent covers the aims that came shortly before the one that was Written.
	Recent  Span      `json:"recent,omitzero"`
	Written time.Time `json:"written,omitzero"`
}

func (a *Aim) set(span Span, now time.Time) {
	if now.Sub(a.Written) >= readLag {
		a.Recent = a.Span
	}
	a.Recent = a.Recent.with(span)
	a.Span, a.Written = span, now
}

func (l *Ledger) aimOf(group string) *Aim {
	if entry := l.Groups[group]; entry != nil && l.TracksSize {
		return &entry.Aim
	}
	return &Aim{}
}

// BeginResize is called before the cloud is asked. The group may stop anywhere on its way.
func (l *Ledger) BeginResize(group string, total int, now time.Time) {
	aim := l.aimOf(group)
	if aim.Asked == nil || *aim.Asked != total {
		aim.set(aim.with(Span{total, total}), now)
		aim.Asked = &total
	}
}

// EndResize is called once the group is as asked.
func (l *Ledger) EndResize(group string, now time.Time) {
	if aim := l.aimOf(group); aim.Asked != nil {
		aim.set(Span{*aim.Asked, *aim.Asked}, now)
		aim.Known, aim.Asked, aim.Removing = true, nil, nil
	}
}

// BeginRemoval is called before the cloud is asked. A machine that has gone by itself does not lower the aim.
func (l *Ledger) BeginRemoval(group string, machineIDs []string, now time.Time) {
	aim := l.aimOf(group)
	more := slices.DeleteFunc(slices.Clone(machineIDs), func(id string) bool { return slices.Contains(aim.Removing, id) })
	if len(more) > 0 {
		aim.set(Span{aim.Least - len(more), aim.Most}, now)
		aim.Removing = machineIDs
	}
}

// ForgetAims is called before a change that gives the groups numbers which poolroll does not name.
func (l *Ledger) ForgetAims() {
	for _, entry := range l.Groups {
		entry.Aim = Aim{}
	}
}

// LearnAim takes in a group as such a change has left it.
func (l *Ledger) LearnAim(group nodepool.Group) {
	*l.aimOf(group.Name) = Aim{Known: true, Span: Span{group.Desired, group.Desired}}
}

// EndFence takes in a group as a fence has left it.
func (l *Ledger) EndFence(group nodepool.Group) {
	l.TracksSize = true
	if aim := l.aimOf(group.Name); !aim.Known || aim.Asked != nil && aim.has(group.Desired) {
		*aim = Aim{Known: true, Span: Span{group.Desired, group.Desired}}
	}
	for _, entry := range l.Groups {
		if l.Resized != nil && entry.Fence.Size != l.Resized.Size {
			return
		}
	}
	l.Resized = nil
}

// observeSize sets Resized if somebody else has had a word on the pool's size.
func (l *Ledger) observeSize(pool nodepool.Pool, at Circumstances) {
	pool.Resized = l.Resized
	if pool.Original.Succession != nil {
		return
	}
	if state := pool.Original.Fence.State; state != nodepool.Fenced && state != nodepool.Parked {
		return
	}
	size := pool.Size()
	var causes []string
	for _, group := range pool.Groups() {
		if before, resized := l.observeAim(group, at.Now); resized {
			size = sizeAfter(pool, group, size, before, at)
			causes = append(causes, fmt.Sprintf("somebody else set %s to %s", group.Name, text.Plural(group.Desired, "machine")))
		}
	}
	limits := pool.Original.Scaling
	bounded := min(max(size, limits.Min), limits.Max)
	l.Relimited = l.Relimited || len(causes) > 0 || pool.Original.Overruled != nil
	// A group that has lost its record shows its limits only once it has that back.
	limitsDue := l.Relimited && !pool.Original.RecordLost
	l.Relimited = l.Relimited && !limitsDue
	if limitsDue && limits.Max > 0 && bounded != size {
		size = bounded
		causes = append(causes, fmt.Sprintf("the limits of %s are %d-%d", pool.Original.Name, limits.Min, limits.Max))
	}
	if len(causes) == 0 {
		return
	}
	outcome := fmt.Sprintf(", so the pool's size is now %d, and not %d", size, pool.Size())
	if size == pool.Size() {
		outcome = fmt.Sprintf("; the pool's size stays %d, and a roll ends at that", size)
	}
	l.Lowered = l.Lowered || size < pool.Size()
	l.Resized = &nodepool.Resize{Size: size, Why: text.JoinAllClauses(causes) + outcome}
}

// Deviates reports whether a group is known to aim for a number that poolroll has not given it.
func (l *Ledger) Deviates(group nodepool.Group, now time.Time) bool {
	if group.Succession != nil {
		return false
	}
	aim := l.aimOf(group.Name)
	trails := now.Sub(aim.Written) < readLag && aim.Recent.has(group.Desired)
	return aim.Known && !aim.has(group.Desired) && !trails && (group.Desired > aim.Most || !group.LosesMachines)
}

// observeAim reports whether somebody else has resized a group, and the most that it had.
func (l *Ledger) observeAim(group nodepool.Group, now time.Time) (before int, resized bool) {
	aim := l.aimOf(group.Name)
	before = aim.Most
	switch {
	case group.BlueGreen != nil:
		// The cloud sizes both colours, and a stopped roll cannot follow an owner's word until the upgrade has ended.
		*aim = Aim{}
	case !aim.Known:
		// No roll leaves a group with more than twice the pool's size.
		return 0, group.Fence.State == nodepool.Parked && group.Desired > 2*group.Fence.Size && l.Resized == nil
	case l.Deviates(group, now):
		*aim = Aim{Known: true, Span: Span{group.Desired, group.Desired}}
		return before, true
	case aim.has(group.Desired) && aim.Asked == nil:
		aim.Most = group.Desired
	}
	return before, false
}

// sizeAfter reads a group's new number as a word on the whole pool. Where the group holds
// only a part of the pool, a number below the size is no such word, and shrinks nothing.
func sizeAfter(pool nodepool.Pool, group nodepool.Group, size, before int, at Circumstances) int {
	grown := group.Desired > before
	free := group.Fence.State == nodepool.Parked || group.Slipped || group.RecordLost
	switch {
	case grown && group.Desired >= size:
		return group.Desired
	case grown || group.Name != pool.Original.Name || before < size:
		return size
	case free && (pool.Spare != nil || group.Desired >= size) && at.Autoscales():
		// The roll's extra machines have made some idle.
		return size
	}
	return group.Desired
}
