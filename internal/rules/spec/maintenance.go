package spec

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"
)

// Maintenance says when nodes may start.
type Maintenance struct {
	// TimeZone is an IANA name. Windows, and exclusions given as dates, need one.
	TimeZone string `json:"timeZone,omitempty" yaml:"timeZone"`
	// Windows are the times that are open. With none, all are.
	Windows []MaintenanceWindow `json:"windows,omitempty" yaml:"windows"`
	// Exclusions are closed, whatever the windows say.
	Exclusions []Exclusion `json:"exclusions,omitempty" yaml:"exclusions"`
}

// MaintenanceWindow is a weekly opening. One that ends no later than it starts runs into the next day.
type MaintenanceWindow struct {
	// Days are those on which it starts, such as Sat. Absent means every day.
	Days []string `json:"days,omitzero" yaml:"days"`
	// From and To are times on the clock, such as 22:00.
	From string `json:"from" yaml:"from"`
	To   string `json:"to" yaml:"to"`
}

// Exclusion is a freeze. Each end is an RFC 3339 time, or a date that is part of it whole.
type Exclusion struct {
	From   string `json:"from" yaml:"from"`
	To     string `json:"to" yaml:"to"`
	Reason string `json:"reason,omitempty" yaml:"reason"`
}

// Calendar is all the maintenance rules of a cluster.
type Calendar []Maintenance

// Opening is how a calendar stands, and for how long.
type Opening struct {
	// Closed says what a node waits for. It is empty if nodes may start.
	Closed string `json:"closed,omitempty"`
	// Opens is when what Closed names is over.
	Opens time.Time `json:"opens,omitzero"`
	// Until is when to ask again.
	Until time.Time `json:"until,omitzero"`
}

type span struct{ from, to time.Time }

func (s span) holds(t time.Time) bool { return !t.Before(s.from) && t.Before(s.to) }

// At says how a calendar that has been validated stands at a time.
func (c Calendar) At(now time.Time) Opening {
	opening := Opening{Until: now.Add(24 * time.Hour)}
	changesAt := func(s span) {
		for _, edge := range []time.Time{s.from, s.to} {
			if edge.After(now) && edge.Before(opening.Until) {
				opening.Until = edge
			}
		}
	}
	var frozen Opening
	for _, rules := range c {
		zone, _ := time.LoadLocation(rules.TimeZone)
		var spans []span
		for _, window := range rules.Windows {
			spans = append(spans, window.around(now.In(zone))...)
		}
		spans = slices.DeleteFunc(spans, func(s span) bool { return !s.to.After(now) })
		for _, s := range spans {
			changesAt(s)
		}
		if len(spans) > 0 && !slices.ContainsFunc(spans, func(s span) bool { return s.holds(now) }) {
			next := slices.MinFunc(spans, func(a, b span) int { return a.from.Compare(b.from) })
			opening.Closed = "the maintenance window that opens on " + next.from.Format(momentLayout)
			opening.Opens = next.from
		}
		for _, exclusion := range rules.Exclusions {
			s, _ := exclusion.span(zone)
			changesAt(s)
			if s.holds(now) {
				frozen.Opens = s.to
				frozen.Closed = fmt.Sprintf("the end of an exclusion (%s) on %s",
					cmp.Or(exclusion.Reason, "no reason given"), s.to.In(zone).Format(momentLayout))
			}
		}
	}
	opening.Closed = cmp.Or(frozen.Closed, opening.Closed)
	opening.Opens = cmp.Or(frozen.Opens, opening.Opens)
	return opening
}

const momentLayout = "Mon 2006-01-02 at 15:04 MST"

// around returns the window's openings from the day before to a week after. They
// follow the wall clock, also across a change to or from summer time.
func (w MaintenanceWindow) around(now time.Time) []span {
	from, _ := parseClock(w.From)
	to, _ := parseClock(w.To)
	if to <= from {
		to += 24 * 60
	}
	var spans []span
	for day := now.Day() - 1; day <= now.Day()+8; day++ {
		at := func(minutes int) time.Time {
			return time.Date(now.Year(), now.Month(), day, 0, minutes, 0, 0, now.Location())
		}
		weekday := at(12 * 60).Weekday()
		if w.Days == nil || slices.ContainsFunc(w.Days, func(name string) bool { return isDay(name, weekday) }) {
			spans = append(spans, span{at(from), at(to)})
		}
	}
	return spans
}

func isDay(name string, day time.Weekday) bool {
	return strings.EqualFold(name, day.String()) || strings.EqualFold(name, day.String()[:3])
}

// parseClock returns the minutes since midnight.
func parseClock(text string) (int, error) {
	if text == "24:00" {
		return 24 * 60, nil
	}
	clock, err := time.Parse("15:04", text)
	return clock.Hour()*60 + clock.Minute(), err
}

func (e Exclusion) span(zone *time.Location) (span, error) {
	from, _, fromErr := parseMoment(e.From, zone)
	to, wholeDay, toErr := parseMoment(e.To, zone)
	if wholeDay {
		to = to.AddDate(0, 0, 1)
	}
	return span{from, to}, cmp.Or(fromErr, toErr)
}

func parseMoment(text string, zone *time.Location) (moment time.Time, wholeDay bool, err error) {
	if len(text) == len(time.DateOnly) {
		moment, err = time.ParseInLocation(time.DateOnly, text, zone)
		return moment, true, err
	}
	moment, err = time.Parse(time.RFC3339, text)
	return moment, false, err
}
