package spec

import (
	"encoding/json"
	"fmt"
	"strconv"
	"strings"

	"github.com/poolroll/poolroll/internal/text"
)

// Amount is a count of nodes, or a percentage of a pool.
type Amount struct {
	Value   int
	Percent bool
}

// ParseAmount reads a count ("3") or a percentage ("10%").
func ParseAmount(written string) (Amount, error) {
	digits, percent := strings.CutSuffix(strings.TrimSpace(written), "%")
	value, err := strconv.ParseInt(strings.TrimSpace(digits), 10, 32)
	if err != nil {
		return Amount{}, fmt.Errorf("%s is not a number of nodes; write a whole count such as 3, or a percentage such as 10%%",
			text.Quote(written))
	}
	amount := Amount{Value: int(value), Percent: percent}
	if err := amount.check(); err != nil {
		return Amount{}, err
	}
	return amount, nil
}

func (a Amount) check() error {
	switch {
	case a.Value < 0:
		return fmt.Errorf("%s is negative; write 0 or more", a)
	case a.Percent && a.Value > 100:
		return fmt.Errorf("%s is more than the whole pool; write 100%% or less", a)
	}
	return nil
}

// MarshalText writes the form that ParseAmount reads.
func (a Amount) MarshalText() ([]byte, error) { return []byte(a.String()), nil }

// UnmarshalText reads what ParseAmount reads.
func (a *Amount) UnmarshalText(text []byte) (err error) {
	*a, err = ParseAmount(string(text))
	return err
}

// MarshalJSON writes a count as a number and a percentage as a string.
func (a Amount) MarshalJSON() ([]byte, error) {
	if a.Percent {
		return json.Marshal(a.String())
	}
	return a.MarshalText()
}

// UnmarshalJSON reads 3, "3" or "10%".
func (a *Amount) UnmarshalJSON(data []byte) error { return unmarshalJSONScalar(data, a) }
