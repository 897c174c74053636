package protocol

// The signals to the Semaphore, each with a claim. They are not updates
// because Temporal lets only ten of those wait.
const (
	SignalAcquire = "acquire"
	SignalRelease = "release"
	// SignalWiden asks for a larger surge under a permit that is held.
	SignalWiden = "widen"
)

// SignalPermit carries a PermitAnswer from the Semaphore to a Pool.
const SignalPermit = "permit"

// PermitAnswer grants a claim, refuses it for good, or says what it waits for.
type PermitAnswer struct {
	Granted bool   `json:"granted,omitempty"`
	Refused bool   `json:"refused,omitempty"`
	Why     string `json:"why,omitempty"`
	// Attempt is the claim's, so that a late answer to an earlier one is ignored.
	Attempt int `json:"attempt,omitempty"`
	// Surge is how many extra machines the permit covers.
	Surge int `json:"surge,omitempty"`
	// HaltedBy tells a holder to start no node.
	HaltedBy string `json:"haltedBy,omitempty"`
}
