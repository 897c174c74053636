package spec

import (
	"fmt"
	"slices"
	"strings"

	"github.com/poolroll/poolroll/internal/text"
)

// Site is a cluster that a federated HPA reaches.
type Site struct {
	Cluster  string   `json:"cluster"`
	Location Location `json:"location"`
}

// Sites returns the file's clusters that a label selector picks.
func (u Upgrade) Sites(selector string) ([]Site, error) {
	parsed, err := parseSelector(selector)
	if err != nil {
		return nil, fmt.Errorf("%s is not a label selector; write one such as env=prod: %w", text.Quote(selector), err)
	}
	var sites []Site
	for _, cluster := range u.Clusters {
		if parsed.matches(cluster.Labels) {
			sites = append(sites, Site{cluster.Name, cluster.Location})
		}
	}
	if len(sites) == 0 {
		return nil, fmt.Errorf("%s picks none of the file's clusters; check their labels, or use poolroll hpa delete", text.Quote(selector))
	}
	slices.SortFunc(sites, func(a, b Site) int { return strings.Compare(a.Cluster, b.Cluster) })
	return sites, nil
}
