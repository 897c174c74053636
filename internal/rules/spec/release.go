package spec

// Release is what a machine runs.
type Release struct {
	// Version is the Kubernetes version, with no leading v, as exact as the
	// cloud states it: "1.36" on EKS, "1.36.3" on AKS, "1.36.3-gke.100" on GKE.
	// It is empty for a custom image whose version the cloud does not know.
	Version string `json:"version,omitempty"`
	// Image is the AMI's id on EKS, the node image version on AKS and the image
	// type on GKE.
	Image string `json:"image,omitempty"`
	// Pin is whatever else the provider needs to ask for exactly this release,
	// such as an EKS release version. Nothing else reads or compares it.
	Pin string `json:"pin,omitempty"`
	// Floating is set where the cloud takes no image by name and gives its
	// latest, which may be newer than Image by then.
	Floating bool `json:"floating,omitempty"`
	// Unseen is set on the release of a group whose owner alone sets it, and where only a launch shows
	// what it is. Every target admits it.
	Unseen bool `json:"unseen,omitempty"`
	// Renewal is set only on a roll's target.
	Renewal Renewal `json:"renewal,omitzero"`
}
