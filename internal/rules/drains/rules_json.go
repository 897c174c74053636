package drains

import (
	"encoding/json"

	"github.com/poolroll/poolroll/internal/packed"
)

// plainRulesLimit lets a hundred nodes start in one workflow task, which Temporal holds to 4 MiB.
const plainRulesLimit = 32 << 10

type plainRules Rules

// MarshalJSON packs rules that have hundreds of waivers, since every node gets its own copy.
func (r Rules) MarshalJSON() ([]byte, error) {
	plain, err := json.Marshal(plainRules(r))
	if err != nil || len(plain) <= plainRulesLimit {
		return plain, err
	}
	return packed.Marshal(plainRules(r))
}

// UnmarshalJSON reads both forms.
func (r *Rules) UnmarshalJSON(data []byte) error { return packed.Unmarshal(data, (*plainRules)(r)) }
