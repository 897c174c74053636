package terraform

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/poolroll/poolroll/internal/draft"
	"github.com/poolroll/poolroll/internal/rules/spec"
)

// Draft returns the clusters of these states. A cluster and its pools may be in different ones.
func Draft(states ...State) (draft.File, error) {
	v := &inventory{
		gkeZones: map[spec.Location]int{}, templates: map[string]string{}, useful: map[string]bool{},
		pools: map[poolKey]int{}, several: len(states) > 1,
	}
	for _, readers := range passes {
		v.claims = map[poolKey][]claim{}
		for _, state := range states {
			if err := v.take(state, readers); err != nil {
				return draft.File{}, fmt.Errorf("%s: %w", state.name, err)
			}
		}
	}
	for _, state := range states {
		if !v.useful[state.name] {
			return draft.File{}, fmt.Errorf("%s: %w", state.name, errNoCluster)
		}
	}
	if len(v.clusters) == 0 {
		return draft.File{}, errors.New("there is nothing that can be upgraded: " + strings.Join(v.leftOut, " "))
	}
	return draft.File{Clusters: v.clusters, LeftOut: v.leftOut}, nil
}

var errNoCluster = errors.New("it has no AKS, GKE or EKS cluster or node pool; check the workspace, and that it has been applied")

type reader func(*inventory, json.RawMessage) error

func decoding[T any](add func(*inventory, T) error) reader {
	return func(found *inventory, attributes json.RawMessage) error {
		var values T
		if err := json.Unmarshal(attributes, &values); err != nil {
			return err
		}
		return add(found, values)
	}
}

// passes has the readers by resource type. Pools go last, since a pool's entry may need its cluster's or its template's.
var passes = []map[string]reader{
	{
		"azurerm_kubernetes_cluster": decoding((*inventory).addAKSCluster),
		"azapi_resource":             ofARMType("managedClusters", decoding((*inventory).addARMCluster)),
		"google_container_cluster":   decoding((*inventory).addGKECluster),
		"aws_eks_cluster":            decoding((*inventory).addEKSCluster),
		"aws_launch_template":        decoding((*inventory).addLaunchTemplate),
	},
	{
		"azurerm_kubernetes_cluster_node_pool": decoding((*inventory).addAKSPool),
		"azapi_resource":                       ofARMType("managedClusters/agentPools", decoding((*inventory).addARMPool)),
		"azapi_update_resource":                ofARMType("managedClusters/agentPools", decoding((*inventory).addARMUpdate)),
		"google_container_node_pool":           decoding((*inventory).addGKEPool),
		"aws_eks_node_group":                   decoding((*inventory).addEKSPool),
		"aws_autoscaling_group":                decoding((*inventory).addAutoScalingGroup),
	},
}

type inventory struct {
	clusters []draft.Cluster
	leftOut  []string
	// places has each cluster's position in clusters, and pools each pool's in its cluster.
	places spec.LocationIndex
	pools  map[poolKey]int
	// gkeZones is how many zones each GKE cluster gives its pools.
	gkeZones map[spec.Location]int
	// templates has each launch template's address, by its ID.
	templates map[string]string

	// state and address are of the resource that is being read.
	state, address string
	// useful has the states in which a cluster or a pool was found.
	useful  map[string]bool
	several bool

	// claims are those of this pass, since a pool's own resource rightly overrules its cluster's.
	claims map[poolKey][]claim
	// conflict is set once two states have disagreed.
	conflict error
}

// poolKey is a cluster's position and a pool's name.
type poolKey struct {
	cluster int
	name    string
}

func (v *inventory) take(state State, readers map[string]reader) error {
	for _, r := range state.resources {
		if read := readers[r.kind]; read != nil {
			v.state, v.address = state.name, r.address
			err := read(v, r.attributes)
			if err = cmp.Or(err, v.conflict); err != nil {
				return fmt.Errorf("%s: %w", r.address, err)
			}
		}
	}
	return nil
}

// cluster returns the position of a cluster's entry, and adds one if there is none.
func (v *inventory) cluster(at spec.Location) int {
	i := v.places.Find(at)
	if i < 0 {
		v.places.Add(at)
		i, v.clusters = len(v.clusters), append(v.clusters, draft.Cluster{Location: at})
	}
	v.useful[v.state] = true
	if v.several {
		note(&v.clusters[i], "From "+v.state+".")
	}
	return i
}

func note(cluster *draft.Cluster, text string) {
	if !slices.Contains(cluster.Notes, text) {
		cluster.Notes = append(cluster.Notes, text)
	}
}

func (v *inventory) leaveOut(why string) {
	v.useful[v.state] = true
	v.leftOut = append(v.leftOut, why)
}

// addCluster takes the cluster's own resource, which has its tags. The entry is good until the next is added.
func (v *inventory) addCluster(at spec.Location, tags map[string]string) *draft.Cluster {
	i := v.cluster(at)
	v.claim(poolKey{cluster: i}, claim{tags: tags})
	v.clusters[i].Tags = tags
	return &v.clusters[i]
}

// addPool takes the place of an earlier pool of that name: a GKE cluster repeats those that have their own resource.
// A pool with no address gets that of the resource that is being read.
func (v *inventory) addPool(at spec.Location, pool draft.Pool) {
	pool.Address = cmp.Or(pool.Address, v.address)
	key := poolKey{v.cluster(at), pool.Name}
	v.claim(key, claim{pool: pool})
	cluster := &v.clusters[key.cluster]
	if i, known := v.pools[key]; known {
		cluster.Pools[i] = pool
	} else {
		v.pools[key] = len(cluster.Pools)
		cluster.Pools = append(cluster.Pools, pool)
	}
}

// union has the tags of all the maps, with the later ones' values.
func union(sets ...map[string]string) map[string]string {
	all := map[string]string{}
	for _, set := range sets {
		maps.Copy(all, set)
	}
	return all
}

// block is a nested block, which a state has as a list of at most one.
type block[T any] []T

func (b block[T]) get() (values T) {
	if len(b) > 0 {
		return b[0]
	}
	return values
}

func errUnplaced(attribute string) error {
	return fmt.Errorf("its %s does not say where its cluster is; refresh the state", attribute)
}
