package hpa

import (
	"fmt"

	"github.com/poolroll/poolroll/internal/packed"
)

// CheckRoom refuses a federated HPA whose ledger, which each round takes and returns whole, would be too large for Temporal.
func CheckRoom(wanted FederatedHPA) error {
	var ledger Federation
	ledger.Apply(wanted)
	for i := range ledger.Shares {
		// This is the least that a cluster with an HPA adds.
		ledger.Shares[i].Seen = true
		ledger.Shares[i].Reading.UID = "00000000-0000-0000-0000-000000000000"
	}
	if size := packed.PlainSize(ledger); size > packed.MaxPayload {
		what := fmt.Sprintf("the HPA, with the shares of its %d clusters,", len(wanted.Sites))
		return packed.TooLarge(what, size, packed.MaxPayload, "choose fewer clusters with --selector")
	}
	return nil
}
