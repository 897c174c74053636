package eks

import (
	"net/http"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestControlPlaneRefusalsAndTraps(t *testing.T) {
	c := startWith(t, `
clusters:
  - name: east
    cloud: eks
    version: "1.34"
    timings: {boot: 300ms}
    pools: [{name: apps, nodes: 0, eks: {version: "1.33", controlPlane: {autoMode: true, allowLaggingGroups: true, enforceInsights: true},
      addOns: [{name: coredns, version: v1.11.4-eksbuild.2, role: dns}, {name: vpc-cni}]}}]
`)
	const upgrade = "POST /clusters/east/updates "
	c.expect("eks", upgrade+`{"version":"1.36"}`, http.StatusBadRequest, "Unsupported Kubernetes minor version update")
	c.expect("eks", upgrade+`{"version":"1.35"}`, http.StatusBadRequest, "InvalidStateException")
	c.expect("eks", "POST /clusters/east/addons/vpc-cni/update "+`{"addonVersion":"v1.21.1-eksbuild.1"}`, http.StatusBadRequest, "1 minor version at a time")

	configMaps := c.Clusters[0].Client.CoreV1().ConfigMaps(metav1.NamespaceSystem)
	edited := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "coredns"}, Data: map[string]string{"Corefile": "edited"}}
	if _, err := configMaps.Create(t.Context(), edited, metav1.CreateOptions{}); err != nil {
		t.Fatal(err)
	}
	const dns, updateDNS = "GET /clusters/east/addons/coredns", "POST /clusters/east/addons/coredns/update "
	c.expect("eks", updateDNS+`{}`, http.StatusOK, "InProgress")
	c.await("eks", dns, "ConfigurationConflict")
	c.expect("eks", updateDNS+`{"resolveConflicts":"OVERWRITE"}`, http.StatusOK, "InProgress")
	c.await("eks", dns, `"ACTIVE","addonVersion":"v1.11.4-eksbuild.2","health":{"issues":[]}}`) // and no role
	if now, err := configMaps.Get(t.Context(), "coredns", metav1.GetOptions{}); err != nil || now.Data["Corefile"] != stockCorefile {
		t.Errorf("OVERWRITE left %v, %v", now, err)
	}

	c.expect("eks", upgrade+`{"version":"1.35","force":true}`, http.StatusOK, "InProgress")
	c.expect("eks", upgrade+`{"version":"1.35","force":true}`, http.StatusConflict, "in progress")
	c.expect("eks", "POST /clusters/east/node-groups/apps/update-version {}", http.StatusConflict, "in progress")
	c.expect("eks", updateDNS+`{}`, http.StatusConflict, "in progress")
	c.await("eks", "GET /clusters/east/node-groups/apps", `"version":"1.35"`)
	c.expect("eks", "GET /clusters/east/updates/5a3c1f0e-7b42-3d96-8e15-c0ffee000001", http.StatusOK, `"value":"1.34"`)
}
