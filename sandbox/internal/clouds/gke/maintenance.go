package gke

import (
	"cmp"
	"time"
)

const (
	noUpgrades = "NO_UPGRADES"

	maxExclusions      = 20
	maxTotalExclusions = 3
	longestTotal       = 90 * 24 * time.Hour
)

var exclusionScopes = []string{noUpgrades, "NO_MINOR_UPGRADES", "NO_MINOR_OR_NODE_UPGRADES"}

type maintenancePolicy struct {
	Version string            `json:"resourceVersion"`
	Window  maintenanceWindow `json:"window,omitzero"`
}

// maintenanceWindow keeps the times for maintenance in Other, and does not act on them.
type maintenanceWindow struct {
	Exclusions map[string]exclusion `json:"maintenanceExclusions,omitempty"`
	Other      fields               `json:"-"`
}

func (w maintenanceWindow) IsZero() bool { return len(w.Exclusions)+len(w.Other) == 0 }

func (w *maintenanceWindow) UnmarshalJSON(data []byte) error {
	type plain maintenanceWindow
	return decodeOpen(data, (*plain)(w), &w.Other)
}

func (w maintenanceWindow) MarshalJSON() ([]byte, error) {
	type plain maintenanceWindow
	return encodeOpen(plain(w), w.Other)
}

// exclusion holds back auto-upgrade. GKE applies it to no call.
type exclusion struct {
	StartTime time.Time `json:"startTime"`
	EndTime   time.Time `json:"endTime"`
	Options   struct {
		Scope string `json:"scope,omitempty"`
	} `json:"maintenanceExclusionOptions"`
}

func (e exclusion) scope() string { return cmp.Or(e.Options.Scope, noUpgrades) }

func (c *cluster) excludesNodes(now time.Time) bool {
	for _, e := range c.maintenance.Window.Exclusions {
		if e.scope() != "NO_MINOR_UPGRADES" && !now.Before(e.StartTime) && now.Before(e.EndTime) {
			return true
		}
	}
	return false
}

// setMaintenancePolicy replaces the whole policy, so whatever a caller leaves out is lost.
func (c *cluster) setMaintenancePolicy(r call) (any, *refusal) {
	var request struct {
		Name   string            `json:"name"`
		Policy maintenancePolicy `json:"maintenancePolicy"`
	}
	if refused := r.decode(&request); refused != nil {
		return nil, refused
	}
	if request.Policy.Version != c.maintenance.Version {
		return nil, precondition("The maintenance policy's resource version is not the current one.")
	}
	if refused := c.admitExclusions(request.Policy.Window.Exclusions); refused != nil {
		return nil, refused
	}
	return c.begin("SET_MAINTENANCE_POLICY", nil, c.soon(func() { c.maintenance = maintenancePolicy{randomHex(), request.Policy.Window} }))
}

// admitExclusions applies documented rules. GKE's own words for them are not known.
func (c *cluster) admitExclusions(exclusions map[string]exclusion) *refusal {
	total := 0
	for name, e := range exclusions {
		unscoped := e.scope() == noUpgrades
		if unscoped {
			total++
		}
		switch {
		case !e.EndTime.After(e.StartTime):
			return invalid("Maintenance exclusion %q must end after it starts.", name)
		case unscoped && e.EndTime.Sub(e.StartTime) > longestTotal:
			return invalid("Maintenance exclusion %q excludes all upgrades for more than 90 days.", name)
		case !unscoped && c.channel == "":
			return invalid("Maintenance exclusion %q may have a scope only in a cluster on a release channel.", name)
		case !unscoped && !c.endOfSupport.IsZero() && e.EndTime.After(c.endOfSupport):
			return invalid("Maintenance exclusion %q must end before the minor version's end of support.", name)
		}
	}
	if len(exclusions) > maxExclusions || total > maxTotalExclusions {
		return invalid("A cluster may have %d maintenance exclusions, of which %d may exclude all upgrades.", maxExclusions, maxTotalExclusions)
	}
	return nil
}
