package workflows

import (
	"bytes"
	"encoding/json"

	"github.com/poolroll/poolroll/internal/quoted"
)

// changeQuotedNumbers marks where a workflow first took a number in quotes. Older ones refused or dropped it.
const changeQuotedNumbers = "quoted-numbers"

// typedLimits is a LimitsChange as a person may type it for Temporal's CLI.
type typedLimits struct {
	change    LimitsChange
	hadQuotes bool
}

func (l *typedLimits) UnmarshalJSON(data []byte) error {
	plain, err := quoted.Strip[LimitsChange](data)
	if err != nil {
		return err
	}
	l.hadQuotes = !bytes.Equal(plain, data)
	return json.Unmarshal(plain, &l.change)
}
