package ledger

import (
	"fmt"
	"slices"

	"github.com/poolroll/poolroll/internal/rules/nodepool"
	"github.com/poolroll/poolroll/internal/rules/spec"
)

// Ledger lasts for as long as a pool has poolroll's record. Later releases read it, so a key keeps its meaning.
type Ledger struct {
	// Earlier is the release that the pool had when it was first fenced, if that was seen.
	Earlier spec.Release      `json:"earlier,omitzero"`
	Groups  map[string]*Entry `json:"groups,omitempty"`
	// TracksSize is unset for a pool that an earlier release fenced, whose workers may yet resize it unrecorded.
	TracksSize bool `json:"tracksSize,omitempty"`
	// Resized stands until the tags have its size.
	Resized *nodepool.Resize `json:"resized,omitempty"`
	// Relimited is set until the size has been held against new limits.
	Relimited bool `json:"relimited,omitempty"`
	// Lowered is set once somebody else has lowered the size.
	Lowered bool `json:"lowered,omitempty"`
	// Renewal is that of the latest run, so that one which has lost Temporal's data replaces no node twice.
	Renewal spec.Renewal `json:"renewal,omitzero"`
	// Releasing is set while poolroll takes its own tags off, so that their absence is no loss.
	Releasing bool `json:"releasing,omitempty"`
}

// Entry is one group as it was last seen with its record.
type Entry struct {
	Generation int              `json:"generation,omitempty"`
	Record     string           `json:"record"`
	Fence      nodepool.Fence   `json:"fence"`
	Scaling    nodepool.Scaling `json:"scaling,omitzero"`
	Parts      []string         `json:"parts,omitempty"`
	// OwnLimits is set on a spare whose owner has given it limits, which then do not follow the original's.
	OwnLimits bool `json:"ownLimits,omitempty"`
	Aim       Aim  `json:"aim,omitzero"`
}

func hasRecord(group nodepool.Group) bool {
	return group.Fence.State != nodepool.Unfenced && !group.RecordLost
}

// Copy takes in a group's record, if it has one.
func (l *Ledger) Copy(group nodepool.Group) {
	if !hasRecord(group) {
		return
	}
	if l.Groups == nil {
		l.Groups = map[string]*Entry{}
	}
	if l.Groups[group.Name] == nil {
		l.Groups[group.Name] = &Entry{Scaling: group.Scaling}
	}
	entry := l.Groups[group.Name]
	l.Relimited = l.Relimited || entry.Scaling != group.Scaling
	entry.Generation, entry.Record, entry.Fence, entry.Scaling = group.Generation, group.Record, group.Fence, group.Scaling
	entry.Parts = group.RecordParts
}

// Open takes in a group that is about to get its first record.
func (l *Ledger) Open(found nodepool.Group) {
	if found.Fence.State == nodepool.Unfenced && len(l.Groups) == 0 {
		l.Earlier = found.Release
	}
}

// Expect takes in the record that a group was just given, in case that is lost before it is read.
func (l *Ledger) Expect(found nodepool.Group, fence nodepool.Fence) {
	if found.Fence.State == nodepool.Unfenced {
		found.Fence = fence
		l.Copy(found)
	}
}

// RecordOf returns the copy of a group's record, or "".
func (l *Ledger) RecordOf(group string) string {
	if entry := l.Groups[group]; entry != nil {
		return entry.Record
	}
	return ""
}

// Fill returns a group of the named pool, with what the ledger knows of it if it has lost its record, or a part of that.
func (l *Ledger) Fill(pool string, group nodepool.Group) nodepool.Group {
	entry := l.Groups[group.Name]
	if entry == nil || group.Succession != nil || !group.DamagedRecord && (l.Releasing || !entry.isMissingFrom(group)) {
		return group
	}
	if group.DamagedRecord {
		group.DamagedRecord, group.Unsupported = false, ""
	}
	group.RecordLost = true
	group.Pool, group.Generation, group.Fence, group.Scaling = pool, entry.Generation, entry.Fence, entry.Scaling
	return group
}

func (e *Entry) isMissingFrom(group nodepool.Group) bool {
	stillHeld := e.Fence.State == nodepool.Fenced && group.Fence.State == nodepool.Fenced
	shed := slices.ContainsFunc(e.Parts, func(part string) bool { return !slices.Contains(group.RecordParts, part) })
	return group.Fence.State == nodepool.Unfenced || stillHeld && shed
}

// FillAll is Fill for a cluster's listing, in which a clone that has lost its tags passes for a pool of its own.
func (l *Ledger) FillAll(pool string, listed []nodepool.Group) []nodepool.Group {
	listed = slices.Clone(listed)
	for i, group := range listed {
		listed[i] = l.Fill(pool, group)
	}
	return listed
}

// Observe takes in a reading of the whole pool, and returns that with all that the ledger knows.
func (l *Ledger) Observe(name string, pool nodepool.Pool, at Circumstances) nodepool.Pool {
	if l.Releasing && !pool.Touched() && !pool.Original.DamagedRecord {
		*l = Ledger{}
	}
	l.Releasing = false
	pool.Original = l.Fill(name, pool.Original)
	if pool.Spare != nil {
		pool.Spare = new(l.Fill(name, *pool.Spare))
	}
	for group := range l.Groups {
		if !slices.Contains(pool.GroupNames(), group) {
			delete(l.Groups, group)
		}
	}
	for _, group := range pool.Groups() {
		l.Copy(group)
	}
	if spare := pool.Spare; spare != nil && l.Groups[spare.Name] != nil {
		entry := l.Groups[spare.Name]
		entry.OwnLimits = spare.Overruled != nil || entry.OwnLimits && pool.Original.Overruled == nil
	}
	if pool.Touched() {
		l.observeSize(pool, at)
		pool.Earlier, pool.Resized, pool.Lowered = l.Earlier, l.Resized, l.Lowered
	}
	return pool
}

// LimitsOf names the group whose owner's limits this one should have and has not, or is "".
// A spare may be the pool's successor, so it follows the original.
func (l *Ledger) LimitsOf(pool nodepool.Pool, group string) string {
	spare, original := pool.Spare, pool.Original
	if spare == nil || spare.Name != group || spare.Holder != nil || l.Groups[group] != nil && l.Groups[group].OwnLimits {
		return ""
	}
	if spare.Scaling.Min == original.Scaling.Min && spare.Scaling.Max == original.Scaling.Max {
		return ""
	}
	return original.Name
}

// OwnersChanges says what the next fence of a pool takes in, or puts right.
func OwnersChanges(pool nodepool.Pool) (notes []string) {
	for _, group := range pool.Groups() {
		if group.RecordLost {
			notes = append(notes, "poolroll's tags were taken off "+group.Name+", so its record comes from the copy in the cluster")
		}
		if group.Overruled != nil {
			notes = append(notes, DescribeLimits(group.Name, *group.Overruled, group.Scaling))
		}
	}
	if pool.Resized != nil {
		notes = append(notes, pool.Resized.Why)
	}
	return notes
}

// DescribeLimits says that an owner's new limits are kept.
func DescribeLimits(group string, before, after nodepool.Scaling) string {
	describe := func(limits nodepool.Scaling) string {
		if !limits.Auto && limits.Max == 0 {
			return "no autoscaling"
		}
		return fmt.Sprintf("%d-%d", limits.Min, limits.Max)
	}
	return fmt.Sprintf("somebody changed the limits of %s from %s to %s, and poolroll keeps that", group, describe(before), describe(after))
}
