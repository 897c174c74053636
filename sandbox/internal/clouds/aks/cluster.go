package aks

import (
	"cmp"
	"maps"
	"net/http"
	"slices"
	"strings"

	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/tools/clientcmd/api"
)

func (e *emulator) getCluster(r *call) reply {
	c := r.cluster
	profiles := []document{}
	for _, p := range c.sortedPools() {
		profile := p.document(r.version)
		profile.reported["name"] = p.name
		profiles = append(profiles, profile)
	}
	on, off := object{"enabled": true}, object{"enabled": false}
	properties := object{
		"provisioningState":         c.state(),
		"powerState":                object{"code": "Running"},
		"kubernetesVersion":         cmp.Or(c.plane.asked, c.Minor()),
		"currentKubernetesVersion":  c.reportedVersion(),
		"agentPoolProfiles":         profiles,
		"nodeResourceGroup":         c.nodeResourceGroup(),
		"maxAgentPools":             maxPools,
		"enableRBAC":                true,
		"disableLocalAccounts":      true,
		"aadProfile":                object{"managed": true, "enableAzureRBAC": true, "tenantID": tenant},
		"dnsPrefix":                 c.Spec.Name,
		"fqdn":                      c.Spec.Name + ".hcp.invalid",
		"azurePortalFQDN":           c.Spec.Name + ".portal.hcp.invalid",
		"resourceUID":               c.uid,
		"linuxProfile":              object{"adminUsername": "azureuser", "ssh": object{"publicKeys": []object{{"keyData": "ssh-rsa none"}}}},
		"supportPlan":               "KubernetesOfficial",
		"servicePrincipalProfile":   object{"clientId": "msi"},
		"identityProfile":           object{"kubeletidentity": c.kubeletIdentity()},
		"networkProfile":            c.networkProfile(),
		"autoUpgradeProfile":        object{"nodeOSUpgradeChannel": "None"},
		"storageProfile":            object{"diskCSIDriver": on, "fileCSIDriver": on, "snapshotController": on},
		"securityProfile":           object{},
		"workloadAutoScalerProfile": object{},
		"oidcIssuerProfile":         off,
		"hostedSystemProfile":       off,
		"metricsProfile":            object{"costAnalysis": off},
		"nodeProvisioningProfile":   object{"mode": "Manual"},
		"bootstrapProfile":          object{"artifactSource": "Direct"},
	}
	maps.Copy(properties, c.extras.Properties)
	if c.plane.failure != nil {
		properties["status"] = object{"provisioningError": c.plane.failure}
	}
	r.version.narrowCluster(properties)
	return ok(object{
		"id": c.id(), "name": c.Spec.Name, "type": "Microsoft.ContainerService/ManagedClusters", "location": region,
		"kind": "Base", "sku": object{"name": "Base", "tier": "Free"}, "eTag": c.plane.eTag, "properties": properties,
		"identity": object{"type": "SystemAssigned", "principalId": c.uid, "tenantId": tenant},
	})
}

// nodeResource is the ID of something that AKS keeps in the cluster's node resource group.
func (c *cluster) nodeResource(path string) string {
	return "/subscriptions/" + subscription + "/resourceGroups/" + c.nodeResourceGroup() + "/providers/" + path
}

func (c *cluster) kubeletIdentity() object {
	id := c.nodeResource("Microsoft.ManagedIdentity/userAssignedIdentities/" + c.Spec.Name + "-agentpool")
	return object{"resourceId": id, "clientId": c.uid, "objectId": c.uid}
}

func (c *cluster) networkProfile() object {
	const pods, services = "10.244.0.0/16", "10.0.0.0/16"
	return object{
		"networkPlugin": "azure", "networkPluginMode": "overlay", "networkPolicy": "none", "networkDataplane": "azure",
		"podCidr": pods, "podCidrs": []string{pods}, "serviceCidr": services, "serviceCidrs": []string{services},
		"dnsServiceIP": "10.0.0.10", "ipFamilies": []string{"IPv4"}, "outboundType": "loadBalancer", "loadBalancerSku": "standard",
		"loadBalancerProfile": object{
			"managedOutboundIPs": object{"count": 1}, "backendPoolType": "nodeIPConfiguration",
			"effectiveOutboundIPs": []object{{"id": c.nodeResource("Microsoft.Network/publicIPAddresses/" + c.uid)}},
		},
	}
}

// state is that of the cluster's own operation, or of a pool whose operation ended at a blocked node, until the pool is mended.
func (c *cluster) state() string {
	if c.plane.unfinished() {
		return c.plane.state
	}
	for _, p := range c.sortedPools() {
		if (p.state == failed || p.state == canceled) && p.failure != nil && p.failure.Subcode == blockedCode {
			return p.state
		}
	}
	return succeeded
}

// listClusters leaves out those that the caller may not read, as Resource Manager does.
func (e *emulator) listClusters(r *call) reply {
	if !strings.EqualFold(r.PathValue("subscription"), subscription) {
		return unknownSubscription(r)
	}
	var items []object
	for _, name := range slices.Sorted(maps.Keys(e.clusters)) {
		if r.cluster = e.clusters[name]; e.allows(r.cluster, clusterActions+"read") {
			items = append(items, e.getCluster(r).body)
		}
	}
	return e.page(r, items, 1)
}

func unknownSubscription(r *call) reply {
	return faultf("SubscriptionNotFound", "The subscription '%s' could not be found.", r.PathValue("subscription")).fromARM(http.StatusNotFound)
}

// listMaintenance reports schedules, which bind only AKS's automatic upgrades.
func (e *emulator) listMaintenance(r *call) reply {
	var items []object
	configurations := r.cluster.extras.Maintenance
	for _, name := range slices.Sorted(maps.Keys(configurations)) {
		items = append(items, object{"id": r.cluster.id() + "/maintenanceConfigurations/" + name, "name": name, "properties": configurations[name]})
	}
	return e.page(r, items, 1)
}

// userCredential answers as a cluster with Entra does: the kubeconfig holds no credential, and names a plugin.
func (e *emulator) userCredential(r *call) reply {
	if format := r.URL.Query().Get("format"); format != "" && format != "exec" {
		return invalid("The kubeconfig format '%s' is not supported on this Kubernetes version.", format).fromAKS(http.StatusBadRequest)
	}
	name, server := r.cluster.Spec.Name, r.cluster.APIServer
	user := "clusterUser_" + resourceGroup + "_" + name
	file, err := clientcmd.Write(api.Config{
		Clusters: map[string]*api.Cluster{name: {Server: server.URL, CertificateAuthorityData: server.CA}},
		AuthInfos: map[string]*api.AuthInfo{user: {Exec: &api.ExecConfig{
			APIVersion: "client.authentication.k8s.io/v1beta1",
			Command:    "kubelogin",
			Args:       []string{"get-token", "--server-id", apiServerAudience, "--tenant-id", tenant, "--login", "devicecode"},
		}}},
		Contexts:       map[string]*api.Context{name: {Cluster: name, AuthInfo: user}},
		CurrentContext: name,
	})
	if err != nil {
		return faultf("InternalServerError", "%v", err).fromAKS(http.StatusInternalServerError)
	}
	return ok(object{"kubeconfigs": []object{{"name": "clusterUser", "value": file}}})
}
