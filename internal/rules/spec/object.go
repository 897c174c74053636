package spec

// Object is what a finding is about: a Kubernetes object, a Pool or a Cluster.
type Object struct {
	Kind      string `json:"kind"`
	Namespace string `json:"namespace,omitempty"`
	Name      string `json:"name"`
}
