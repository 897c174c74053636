package aks

import (
	"encoding/json"
	"slices"
	"strings"
)

// apiVersion is that of a call. Dates sort as text.
type apiVersion string

const (
	// baseVersion has none of the properties below, and widestVersion has them all.
	baseVersion   apiVersion = "2026-01-01"
	widestVersion apiVersion = "2026-08-02-preview"
)

var (
	// laterProperties came in stable versions after baseVersion.
	laterProperties = []string{"artifactStreamingProfile", "networkProfile.dranet", "gpuProfile.nvidia"}
	// previewProperties are in no stable version.
	previewProperties = []string{
		"enableCustomCATrust", "enableOSDiskFullCaching", "nodeInitializationTaints", "preparedImageSpecificationProfile",
		"upgradeStrategy", "upgradeSettingsBlueGreen", "upgradeSettings.maxBlockedNodes", "upgradeSettings.upgradeGateSettings",
		"gpuProfile.driverType", "networkProfile.nodePublicIPPrefixIDs", "networkProfile.secondaryNetworkInterfaces",
		"kubeletConfig.seccompDefault",
	}
	// previewClusterProperties are some of the cluster's own that are in no stable version.
	previewClusterProperties = []string{"creationData", "enableNamespaceResources"}
)

func (v apiVersion) preview() bool { return strings.HasSuffix(string(v), "-preview") }

// lacks lists the properties of a pool that this version neither shows nor takes.
func (v apiVersion) lacks() []string {
	switch {
	case v.preview():
		return nil
	case v > baseVersion:
		return previewProperties
	}
	return slices.Concat(laterProperties, previewProperties)
}

// narrow takes out of a pool's properties those that this version lacks.
func (v apiVersion) narrow(all map[string]json.RawMessage) error {
	for _, path := range v.lacks() {
		outer, inner, nested := strings.Cut(path, ".")
		if !nested || all[outer] == nil {
			delete(all, outer)
			continue
		}
		var fields map[string]json.RawMessage
		err := json.Unmarshal(all[outer], &fields)
		if err != nil {
			return err
		}
		delete(fields, inner)
		if all[outer], err = json.Marshal(fields); err != nil {
			return err
		}
	}
	return nil
}

// narrowCluster does the same for a cluster's properties.
func (v apiVersion) narrowCluster(all object) {
	if v.preview() {
		return
	}
	for _, name := range previewClusterProperties {
		delete(all, name)
	}
}
