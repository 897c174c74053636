package poolkind

import "github.com/poolroll/poolroll/providers"

// NodePoolHost is a Core whose cluster may also have Karpenter NodePools. They are a kind of pool
// that lives in a cluster of any other kind, and has a Core of its own.
type NodePoolHost interface {
	// NodePools spells its groups' names as like is spelt: with nodepool.KarpenterPrefix, or without.
	NodePools(like string) Core
}

// NodePoolsIn returns the provider of the NodePools in a cloud's cluster.
func NodePoolsIn(cloud Core, like string) (providers.Provider, error) {
	host, has := Find[NodePoolHost](cloud)
	if !has {
		return nil, providers.Errorf(providers.Refused, "this program's provider does not reach Karpenter; open it with workers.OpenProvider")
	}
	return Complete(host.NodePools(like)), nil
}
