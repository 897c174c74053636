package gke

import (
	"cmp"
	"encoding/json"
	"fmt"
	"strings"
	"time"
)

const subnetworkPath = "projects/%s/regions/" + region + "/subnetworks/default"

// fillIn gives a new pool what GKE gives one whose request leaves it out.
func (c *cluster) fillIn(p *nodePool) {
	config := &p.Config
	config.DiskSizeGB, config.DiskType = cmp.Or(config.DiskSizeGB, 100), cmp.Or(config.DiskType, "pd-balanced")
	config.BootDisk = with(fieldsOf(`{"diskType": %q, "sizeGb": "%d"}`, config.DiskType, config.DiskSizeGB), config.BootDisk)
	config.KubeletConfig = with(config.kubeletDefaults(), config.KubeletConfig)
	config.Metadata = with(map[string]string{"disable-legacy-endpoints": "true"}, config.Metadata)
	config.ServiceAccount = cmp.Or(config.ServiceAccount, "default")
	config.Other = with(fieldsOf(`{
		"oauthScopes": ["https://www.googleapis.com/auth/logging.write", "https://www.googleapis.com/auth/monitoring"],
		"shieldedInstanceConfig": {"enableIntegrityMonitoring": true},
		"windowsNodeConfig": {}}`), config.Other)
	p.NetworkConfig = with(fieldsOf(`{"podRange": "pods", "subnetwork": "`+subnetworkPath+`"}`, c.project), p.NetworkConfig)
	p.Other = with(fieldsOf(`{"maxPodsConstraint": {"maxPodsPerNode": "110"}}`), p.Other)
	config.Taints = withTaints(config.Taints, c.listedTaints(config))
}

// kubeletDefaults depend on how fast the disk is.
func (c *nodeConfig) kubeletDefaults() fields {
	pulls := 2
	if c.DiskType == "pd-ssd" || c.Other["ephemeralStorageLocalSsdConfig"] != nil {
		pulls = 3
	}
	return fieldsOf(`{"insecureKubeletReadonlyPortEnabled": false, "maxParallelImagePulls": %d}`, pulls)
}

// moveDefaults is a new version that brings other defaults, and a field that the pool lacked.
func (c *nodeConfig) moveDefaults() {
	c.KubeletConfig = with(c.KubeletConfig, fieldsOf(`{"maxParallelImagePulls": 3}`))
	c.Other = with(fieldsOf(`{"localSsdEncryptionMode": "STANDARD_ENCRYPTION"}`), c.Other)
}

// nodeImage is the build that a pool boots. GKE names it on stock pools too.
type nodeImage struct {
	Image   string `json:"image"`
	Project string `json:"imageProject"`
}

func (c *nodeConfig) customImage() bool { return strings.HasPrefix(c.ImageType, "CUSTOM") }

func (c *nodeConfig) windows() bool { return strings.HasPrefix(c.ImageType, "WINDOWS") }

// stockImage is built for one version and image type.
func (c *nodeConfig) stockImage(version string) *nodeImage {
	build := "gke-" + strings.NewReplacer("-gke.", "-gke", ".", "").Replace(version)
	switch {
	case c.windows():
		return &nodeImage{build + "-windows-2022", "gke-windows-node-images"}
	case strings.HasPrefix(c.ImageType, "UBUNTU"):
		return &nodeImage{build + "-ubuntu-2404", "ubuntu-os-gke-cloud"}
	}
	return &nodeImage{build + "-cos-125-c-pre", "gke-node-images"}
}

// setRelease changes the version and image type, and with them the image that a stock pool names.
func (p *nodePool) setRelease(version, imageType string) {
	changed := version != p.Version || imageType != p.Config.ImageType
	p.Version, p.Config.ImageType = version, imageType
	if changed && p.Config.NodeImage != nil && !p.Config.customImage() {
		p.Config.NodeImage = p.Config.stockImage(version)
	}
}

// renewCertificate happens at a pool's creation, and whenever its nodes are made anew.
func (p *nodePool) renewCertificate() {
	p.KubeletCertInfo = fieldsOf(`{"tpmBootstrapCertExpireTime": %q}`, time.Now().UTC().AddDate(5, 0, 0).Format(time.RFC3339))
}

// fieldsOf is for JSON that is written in this package.
func fieldsOf(format string, args ...any) fields {
	var object fields
	if err := json.Unmarshal(fmt.Appendf(nil, format, args...), &object); err != nil {
		panic(err)
	}
	return object
}
