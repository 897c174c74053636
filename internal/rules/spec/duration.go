package spec

import (
	"fmt"
	"math"
	"regexp"
	"strings"
	"time"

	"github.com/poolroll/poolroll/internal/text"
)

// Duration is a length of time, written with a unit: 90s, 30m, 1d.
type Duration time.Duration

var (
	bareNumber  = regexp.MustCompile(`^[0-9]{1,12}(\.[0-9]{1,12})?$`)
	leadingDays = regexp.MustCompile(`^([0-9.]+)d([0-9].*)?$`)
)

// ParseDuration reads what time.ParseDuration reads, and days of 24 hours: 1d,
// 1d12h. Only 0 needs no unit. The sign is for the caller to judge.
func ParseDuration(written string) (Duration, error) {
	written = strings.TrimSpace(written)
	if d, err := time.ParseDuration(written); err == nil {
		return Duration(d), nil
	}
	if d, ok := parseDays(written); ok {
		return Duration(d), nil
	}
	if bareNumber.MatchString(written) {
		return 0, fmt.Errorf("%[1]s has no unit; write %[1]sm for minutes or %[1]ss for seconds, or %[1]sd for days", written)
	}
	return 0, fmt.Errorf("%s is not a duration; write one such as 90s, 30m, 1h30m or 1d", text.Quote(written))
}

func parseDays(text string) (time.Duration, bool) {
	parts := leadingDays.FindStringSubmatch(text)
	if parts == nil {
		return 0, false
	}
	hourPerDay, err := time.ParseDuration(parts[1] + "h")
	if err != nil {
		return 0, false
	}
	rest, err := time.ParseDuration("0s" + parts[2])
	if err != nil || hourPerDay > (math.MaxInt64-rest)/24 {
		return 0, false
	}
	return 24*hourPerDay + rest, true
}

// MarshalText writes the form that ParseDuration reads.
func (d Duration) MarshalText() ([]byte, error) { return []byte(d.String()), nil }

// UnmarshalText reads what ParseDuration reads.
func (d *Duration) UnmarshalText(text []byte) (err error) {
	*d, err = ParseDuration(string(text))
	return err
}

// UnmarshalJSON reads a string with a unit, or the number 0.
func (d *Duration) UnmarshalJSON(data []byte) error { return unmarshalJSONScalar(data, d) }
