package eks

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"strings"

	"github.com/poolroll/poolroll/sandbox/internal/spec"
)

// clusterSettings are the keys of a pool's eks block that apply to its whole cluster.
type clusterSettings struct {
	Account string `json:"account"`
	Region  string `json:"region"`
	// ClusterName is EKS's name for the cluster, which need not be the sandbox's.
	ClusterName            string            `json:"clusterName"`
	ClusterTags            map[string]string `json:"clusterTags"`
	DegradedRefusesUpdates bool              `json:"degradedRefusesUpdates"`
	ControlPlane           *planeSettings    `json:"controlPlane"`
	AddOns                 []addOnSettings   `json:"addOns"`
}

var (
	accountID   = regexp.MustCompile(`^\d{12}$`)
	regionName  = regexp.MustCompile(`^[a-z]{2}(-[a-z]+)+-\d+$`)
	clusterName = regexp.MustCompile(`^[0-9A-Za-z][0-9A-Za-z_-]{0,99}$`)
)

// settingsOf gathers a cluster's settings from its pools. Its place among the EKS clusters gives its default region.
func settingsOf(cluster spec.Cluster, place int) (clusterSettings, error) {
	s := clusterSettings{ClusterTags: map[string]string{}}
	for _, pool := range cluster.Pools {
		var block extras
		if err := pool.Extras(&block); err != nil {
			return s, err
		}
		s.Account, s.Region = cmp.Or(block.Account, s.Account), cmp.Or(block.Region, s.Region)
		s.ClusterName = cmp.Or(block.ClusterName, s.ClusterName)
		s.DegradedRefusesUpdates = s.DegradedRefusesUpdates || block.DegradedRefusesUpdates
		s.ControlPlane = cmp.Or(block.ControlPlane, s.ControlPlane)
		if block.AddOns != nil {
			s.AddOns = block.AddOns
		}
		maps.Copy(s.ClusterTags, block.ClusterTags)
	}
	region := fmt.Sprintf("us-sandbox-%d", place+1)
	if place < len(regionNames) {
		region = regionNames[place]
	}
	s.Account, s.Region, s.ClusterName = cmp.Or(s.Account, account), cmp.Or(s.Region, region), cmp.Or(s.ClusterName, cluster.Name)
	switch {
	case !accountID.MatchString(s.Account):
		return s, fmt.Errorf("eks: account: %q must be 12 digits", s.Account)
	case !regionName.MatchString(s.Region):
		return s, fmt.Errorf("eks: region: %q must be like us-east-1", s.Region)
	case !clusterName.MatchString(s.ClusterName):
		return s, fmt.Errorf("eks: clusterName: %q must be at most 100 letters, digits, hyphens and underscores", s.ClusterName)
	}
	return s, nil
}

func (r *region) listClusters(restCall) (any, *apiError) {
	return map[string][]string{"clusters": {r.ClusterName}}, nil
}

// describeCluster answers as for a cluster that was made with EKS's defaults. Nothing here reads it back.
func (r *region) describeCluster(restCall) (any, *apiError) {
	type object = map[string]any
	server, id := r.cluster.APIServer, hashHex([]byte(r.cluster.Spec.Name))
	off := object{"enabled": false}
	return object{"cluster": object{
		"name": r.ClusterName, "arn": r.arn("eks", "cluster/"+r.ClusterName), "createdAt": r.created, "tags": r.ClusterTags,
		"version": r.cluster.Minor(), "platformVersion": "eks.4", "status": r.plane.status(),
		"endpoint": server.URL, "certificateAuthority": object{"data": server.CA},
		"roleArn": iamARN(r.Account, "role/"+r.ClusterName+"-cluster"),
		"resourcesVpcConfig": object{
			"vpcId": "vpc-0" + id[:16], "subnetIds": clusterSubnets,
			"securityGroupIds": []string{}, "clusterSecurityGroupId": "sg-0" + id[:16],
			"endpointPublicAccess": true, "endpointPrivateAccess": false, "publicAccessCidrs": []string{"0.0.0.0/0"},
		},
		"kubernetesNetworkConfig": object{"serviceIpv4Cidr": "172.20.0.0/16", "ipFamily": "ipv4", "elasticLoadBalancing": off},
		"logging": object{"clusterLogging": []object{
			{"types": []string{"api", "audit", "authenticator", "controllerManager", "scheduler"}, "enabled": false},
		}},
		"identity":     object{"oidc": object{"issuer": server.URL + "/id/" + strings.ToUpper(id[:32])}},
		"accessConfig": object{"authenticationMode": "API"}, "upgradePolicy": object{"supportType": "EXTENDED"},
		"zonalShiftConfig": off, "computeConfig": object{"enabled": r.plane.AutoMode, "nodePools": []string{}}, "storageConfig": object{"blockStorage": off},
		"deletionProtection": false, "controlPlaneScalingConfig": object{"tier": "standard"},
	}}, nil
}
