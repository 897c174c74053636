// These rules run inside workflows, so a different answer can break a replay. See "Changing a workflow" in docs/crashes.md.

package spec

import (
	"cmp"
	"errors"
	"fmt"
	"strconv"
	"strings"
)

// Amendment is a person's change to the settings of an upgrade that is running. What is absent stays.
type Amendment struct {
	MaxSurge         *Amount   `json:"maxSurge,omitempty"`
	DrainTimeout     *Duration `json:"drainTimeout,omitempty"`
	ProvisionTimeout *Duration `json:"provisionTimeout,omitempty"`
	Soak             *Duration `json:"soak,omitempty"`
}

// Check says why no pool could take the amendment.
func (a Amendment) Check() error {
	switch {
	case a == Amendment{}:
		return errors.New("it changes nothing; give a surge, a drain timeout, a provision timeout or a soak")
	case a.MaxSurge != nil && a.MaxSurge.Value <= 0:
		return errors.New("the surge of a running upgrade cannot go below 1; to start no more nodes, pause it")
	case a.DrainTimeout != nil && (*a.DrainTimeout <= 0 || *a.DrainTimeout > longestStep):
		return fmt.Errorf("a drain timeout must be more than 0, and at most %s", longestStep)
	case a.ProvisionTimeout != nil && *a.ProvisionTimeout <= 0:
		return errors.New("a provision timeout must be more than 0")
	case a.Soak != nil && (*a.Soak < 0 || *a.Soak > longestStep):
		return fmt.Errorf("a soak must be from 0 to %s", longestStep)
	}
	return nil
}

// After returns the amendment, with what it lacks taken from an earlier one.
func (a Amendment) After(earlier Amendment) Amendment {
	return Amendment{
		MaxSurge:         cmp.Or(a.MaxSurge, earlier.MaxSurge),
		DrainTimeout:     cmp.Or(a.DrainTimeout, earlier.DrainTimeout),
		ProvisionTimeout: cmp.Or(a.ProvisionTimeout, earlier.ProvisionTimeout),
		Soak:             cmp.Or(a.Soak, earlier.Soak),
	}
}

// Apply returns the settings of a pool on this cloud, as amended.
func (a Amendment) Apply(settings Settings, cloud Cloud) Settings {
	if !CloudSetsSurge(settings.Strategy, cloud) {
		settings.MaxSurge = *cmp.Or(a.MaxSurge, &settings.MaxSurge)
	}
	settings.DrainTimeout = *cmp.Or(a.DrainTimeout, &settings.DrainTimeout)
	settings.ProvisionTimeout = *cmp.Or(a.ProvisionTimeout, &settings.ProvisionTimeout)
	settings.Soak = *cmp.Or(a.Soak, &settings.Soak)
	return settings
}

// CloudSetsSurge reports whether the extra machines come with the cloud's own roll or blue-green upgrade.
func CloudSetsSurge(strategy Strategy, cloud Cloud) bool {
	return strategy == Native || strategy == Direct && (cloud == CloudAKS || cloud == CloudGKE)
}

func (a Amendment) String() string {
	var changes []string
	if a.MaxSurge != nil {
		changes = append(changes, "maxSurge "+a.MaxSurge.String())
	}
	add := func(key string, d *Duration) {
		if d != nil {
			changes = append(changes, key+" "+d.String())
		}
	}
	add("drainTimeout", a.DrainTimeout)
	add("provisionTimeout", a.ProvisionTimeout)
	add("soak", a.Soak)
	return strings.Join(changes, ", ")
}

func (a Amount) String() string {
	if a.Percent {
		return strconv.Itoa(a.Value) + "%"
	}
	return strconv.Itoa(a.Value)
}
