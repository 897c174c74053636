package spec

import "strings"

// ControlPlane is what the cloud says of a cluster as a whole.
type ControlPlane struct {
	// ID names the cluster among all clouds and accounts, in one spelling
	// however the file spelt it: "eks/ACCOUNT/REGION/NAME",
	// "gke/PROJECT/LOCATION/NAME" or "aks/SUBSCRIPTION/GROUP/NAME".
	// Any other kind's is "KIND/ACCOUNT/PLACE/NAME".
	ID string `json:"id"`
	// Version has no leading v.
	Version string `json:"version"`
	// Busy names an operation in progress on the cluster, if there is one.
	Busy string `json:"busy,omitempty"`
}

// Pinned returns the location with the AWS account in which its control plane was
// found, so that other credentials cannot lead it to a namesake.
func (l Location) Pinned(found ControlPlane) Location {
	if rest, onEKS := strings.CutPrefix(found.ID, "eks/"); onEKS && l.Provider == (ProviderLocation{}) {
		l.EKS.Account, _, _ = strings.Cut(rest, "/")
	}
	return l
}

// UpgradesControlPlane reports whether a file asks for a cluster's control plane.
func UpgradesControlPlane(u Upgrade, cluster Cluster) bool {
	if cluster.UpgradeControlPlane != nil {
		return *cluster.UpgradeControlPlane
	}
	return u.UpgradeControlPlane
}

// MinorOf returns the 36 of 1.36.3, or 0 for what is no version.
func MinorOf(version string) int {
	if numbers := numbersOf(version); len(numbers) > 1 {
		return numbers[1]
	}
	return 0
}
