// These rules run inside workflows, so a different answer can break a replay. See "Changing a workflow" in docs/crashes.md.

package spec

import (
	"cmp"
	"strings"
)

// Cloud returns the cloud whose field is set, or "" if none is.
func (l Location) Cloud() Cloud { return Describe(l).Cloud }

// Describe lets code that names a cluster do without knowing its cloud.
func Describe(l Location) Description {
	addresses := l.addresses()
	if len(addresses) == 0 {
		return Description{}
	}
	return addresses[0].describe()
}

// addresses returns those that are set. A valid location has one.
func (l Location) addresses() []address {
	var set []address
	if l.AKS != (AKS{}) {
		set = append(set, l.AKS)
	}
	if l.GKE != (GKE{}) {
		set = append(set, l.GKE)
	}
	if l.EKS != (EKS{}) {
		set = append(set, l.EKS)
	}
	if l.Provider != (ProviderLocation{}) {
		set = append(set, l.Provider)
	}
	return set
}

func (a AKS) describe() Description {
	return Description{
		Cloud: CloudAKS, Key: string(CloudAKS), Cluster: a.Cluster,
		Qualifiers: [2]string{strings.ToLower(a.ResourceGroup), strings.ToLower(a.Subscription)},
		privateIDs: []string{a.Subscription, a.Tenant},
	}
}

func (g GKE) describe() Description {
	return Description{
		Cloud: CloudGKE, Key: string(CloudGKE), Cluster: g.Cluster,
		Qualifiers: [2]string{g.Project, g.Location},
		privateIDs: []string{g.Project},
	}
}

func (e EKS) describe() Description {
	return Description{
		Cloud: CloudEKS, Key: string(CloudEKS), Cluster: e.Cluster, Identity: cmp.Or(e.Profile, e.Role),
		Qualifiers: [2]string{cmp.Or(e.Account, e.Profile), e.Region},
		privateIDs: []string{e.Role}, privateWords: []string{e.Profile, e.ExternalID},
	}
}

func (p ProviderLocation) describe() Description {
	return Description{
		Cloud: p.Kind, Key: providerKey, Cluster: p.Cluster, Identity: p.Identity,
		Qualifiers:   [2]string{cmp.Or(p.Account, p.Identity), p.Place},
		privateWords: []string{p.Account, p.Identity},
	}
}

// Is reports whether two locations are certainly of one cluster, however each
// reaches it. Only the cloud can say whether two profiles lead to one account.
func (l Location) Is(other Location) bool {
	if !MayBeSameCluster(l, other) {
		return false
	}
	if l.Provider != (ProviderLocation{}) {
		return l.Provider.Account != "" || l.Provider.Identity == other.Provider.Identity
	}
	ours, theirs := l.EKS, other.EKS
	return ours.account() != "" && theirs.account() != "" || ours.Profile == theirs.Profile && ours.Role == theirs.Role
}

// MayBeSameCluster reports whether nothing tells two locations' clusters apart.
func MayBeSameCluster(l Location, other Location) bool {
	return l.canonical() == other.canonical() && l.EKS.mayShareAccount(other.EKS)
}

// PlaceOf is equal for any two locations that may be of one cluster, and so narrows a search.
func PlaceOf(l Location) Location { return l.canonical() }

// canonical returns l in a form that is equal for two spellings of one cluster,
// however each reaches it. Only Azure ignores letter case. It leaves out the AWS
// account, which a location may not show.
func (l Location) canonical() Location {
	return Location{
		AKS: AKS{
			Subscription:  strings.ToLower(l.AKS.Subscription),
			ResourceGroup: strings.ToLower(l.AKS.ResourceGroup),
			Cluster:       strings.ToLower(l.AKS.Cluster),
		},
		GKE:      l.GKE,
		EKS:      EKS{Region: l.EKS.Region, Cluster: l.EKS.Cluster},
		Provider: ProviderLocation{Kind: l.Provider.Kind, Account: l.Provider.Account, Place: l.Provider.Place, Cluster: l.Provider.Cluster},
	}
}

// AccountMayBeHidden reports whether two locations like this one may lead to one cluster, though Is cannot tell.
func AccountMayBeHidden(l Location) bool {
	return l.EKS != (EKS{}) || l.Provider != (ProviderLocation{})
}

func (e EKS) mayShareAccount(other EKS) bool {
	return e.account() == "" || other.account() == "" || e.account() == other.account()
}

// account is the AWS account as far as the location itself shows it, or "".
func (e EKS) account() string { return cmp.Or(e.Account, e.roleAccount()) }

func (e EKS) roleAccount() string {
	if parts := strings.Split(e.Role, ":"); len(parts) > 4 {
		return parts[4]
	}
	return ""
}
