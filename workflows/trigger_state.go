package workflows

import "github.com/poolroll/poolroll/internal/packed"

type plainTriggerState triggerState

// MarshalJSON packs a state in which the file has left no room for the events.
func (s triggerState) MarshalJSON() ([]byte, error) { return packed.MarshalToFit(plainTriggerState(s)) }

func (s *triggerState) UnmarshalJSON(data []byte) error {
	return packed.Unmarshal(data, (*plainTriggerState)(s))
}
