package eks

import (
	"maps"
	"slices"

	"github.com/poolroll/poolroll/sandbox/internal/spec"
)

// addOnRelease suits the minors from first to last, and is the default of some.
type addOnRelease struct {
	version, first, last string
	defaultOf            []string
}

func (a addOnRelease) suits(minor string) bool { return a.first <= minor && minor <= a.last }

// addOnCatalog has each add-on's releases, newest first. As on EKS, a default is seldom the newest.
var addOnCatalog = map[string][]addOnRelease{
	"kube-proxy": {
		{"v1.36.3-eksbuild.2", "1.36", "1.36", nil},
		{"v1.36.0-eksbuild.2", "1.36", "1.36", []string{"1.36"}},
		{"v1.35.0-eksbuild.2", "1.35", "1.36", []string{"1.35"}},
		{"v1.34.0-eksbuild.2", "1.34", "1.36", []string{"1.34"}},
		{"v1.33.0-eksbuild.2", "1.33", "1.35", []string{"1.33"}},
	},
	"coredns": {
		{"v1.13.2-eksbuild.10", "1.35", "1.36", nil},
		{"v1.13.2-eksbuild.4", "1.35", "1.36", []string{"1.36"}},
		{"v1.12.4-eksbuild.1", "1.33", "1.36", []string{"1.35"}},
		{"v1.12.1-eksbuild.2", "1.33", "1.35", []string{"1.33", "1.34"}},
		{"v1.11.4-eksbuild.2", "1.33", "1.34", nil},
	},
	"vpc-cni": {
		{"v1.22.0-eksbuild.1", "1.34", "1.36", nil},
		{"v1.21.1-eksbuild.1", "1.33", "1.36", []string{"1.35", "1.36"}},
		{"v1.20.4-eksbuild.2", "1.33", "1.36", nil},
		{"v1.19.6-eksbuild.7", "1.33", "1.35", []string{"1.33", "1.34"}},
		{"v1.18.6-eksbuild.1", "1.33", "1.34", nil},
	},
	"eks-pod-identity-agent": {
		{"v1.3.8-eksbuild.2", "1.33", "1.36", spec.Minors},
		{"v1.2.0-eksbuild.1", "1.33", "1.36", nil},
		{"v1.1.0-eksbuild.1", "1.33", "1.34", nil},
	},
	"aws-ebs-csi-driver": {
		{"v1.53.0-eksbuild.1", "1.33", "1.36", nil},
		{"v1.48.0-eksbuild.2", "1.33", "1.36", spec.Minors},
	},
	// It has no release for the newest minor.
	"adot": {{"v0.131.0-eksbuild.1", "1.33", "1.35", []string{"1.33", "1.34", "1.35"}}},
}

func addOnVersionsFor(name, minor string) []string {
	versions := []string{}
	for _, release := range addOnCatalog[name] {
		if release.suits(minor) {
			versions = append(versions, release.version)
		}
	}
	return versions
}

func defaultAddOnVersion(name, minor string) string {
	for _, release := range addOnCatalog[name] {
		if slices.Contains(release.defaultOf, minor) {
			return release.version
		}
	}
	return ""
}

func (*region) describeAddOnVersions(c restCall) (any, *apiError) {
	type object = map[string]any
	asked := func(key, value string) bool { return c.FormValue(key) == "" || c.FormValue(key) == value }
	var addOns []object
	for _, name := range slices.Sorted(maps.Keys(addOnCatalog)) {
		var versions []object
		for _, release := range addOnCatalog[name] {
			var compatibilities []object
			for _, minor := range where(spec.Minors, func(minor string) bool { return release.suits(minor) && asked("kubernetesVersion", minor) }) {
				compatibilities = append(compatibilities,
					object{"clusterVersion": minor, "platformVersions": []string{"*"}, "defaultVersion": slices.Contains(release.defaultOf, minor)})
			}
			if len(compatibilities) > 0 {
				versions = append(versions, object{"addonVersion": release.version, "architecture": []string{"amd64", "arm64"}, "compatibilities": compatibilities})
			}
		}
		if len(versions) > 0 && asked("addonName", name) {
			addOns = append(addOns, object{"addonName": name, "owner": "aws", "publisher": "eks", "addonVersions": versions})
		}
	}
	addOns, next, refusal := page(addOns, c.FormValue("nextToken"), c.FormValue("maxResults"), shortPage)
	return listing("addons", addOns, next), refusal
}
