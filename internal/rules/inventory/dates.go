package inventory

import "time"

// Day is a date in UTC, like 2026-12-02.
type Day string

// DayOf is nil for the zero time.
func DayOf(at time.Time) *Day {
	if at.IsZero() {
		return nil
	}
	return new(Day(at.UTC().Format(time.DateOnly)))
}

// Support is when a cloud's support for a minor ends.
type Support struct {
	Standard *Day `json:"supportEnds"`
	Extended *Day `json:"extendedSupportEnds"`
}

// daysSince counts whole days. A clock that is a little ahead makes no negative age.
func daysSince(then, now time.Time) int { return max(0, int(now.Sub(then)/(24*time.Hour))) }
