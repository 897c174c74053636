package eks

import (
	"slices"
	"time"

	"github.com/poolroll/poolroll/internal/rules/spec"
)

// eksPatience is how long EKS waits for a drain, and for a node to join.
const eksPatience = spec.Duration(15 * time.Minute)

const useReimage = "use strategy reimage"

// native says what EKS's own update would make of the settings.
func (r *review) native() {
	if !r.managed() {
		r.block(spec.CodeUnsupportedPool, useReimage+", which keeps the group and moves each pod once", "%s", refreshDoesNotDrain)
		return
	}
	if r.scratch != "" && r.customImage() {
		r.block(spec.CodeUnsupportedPool, useReimage, "the machines of %s stay outside the cluster, and EKS's own roll waits for them to join",
			r.name)
	}
	r.warn(spec.CodeNativeRoll, useReimage+" to keep every promise",
		"EKS picks its own surge and order, cannot be paused or stopped, does not wait for evicted pods to be Ready elsewhere, "+
			"and deletes machines whatever local data they hold; if its update fails, it may remove a machine against a budget")
	if slices.Contains(r.owner().suspended, processRebalance) {
		r.block(spec.CodeUnsupportedPool, "resume it, or "+useReimage, "AZRebalance is suspended in group %s, and EKS's own update relies on it",
			r.name)
	}
	r.nativeAmounts()
	r.nativeWaits()
}

func (r *review) nativeAmounts() {
	size := r.size()
	settings := r.wanted
	refused := false
	for _, setting := range []struct {
		name   string
		amount spec.Amount
	}{{"maxSurge", settings.MaxSurge}, {"maxUnavailable", settings.MaxUnavailable}} {
		switch {
		case setting.amount.Of(size) <= maxAtOnce:
		case setting.amount.Percent:
			r.warn(spec.CodeSettingIgnored, useReimage+" to go faster",
				"%s %s is %d nodes, and EKS updates at most %d at once", setting.name, setting.amount, setting.amount.Of(size), maxAtOnce)
		default:
			refused = true
			r.block(spec.CodeSettingRefused, "lower it, or "+useReimage,
				"%s is %s, and EKS updates from 1 to %d nodes at once", setting.name, setting.amount, maxAtOnce)
		}
	}
	if refused || settings.MaxSurge.Value == 0 || size == 0 {
		return
	}
	// This matters at the default too: the extra machines need quota.
	surge := max(2*len(r.asg.AvailabilityZones), updateConfigFor(settings, size).count)
	if surge > settings.MaxSurge.Of(size) {
		r.warn(spec.CodeSettingIgnored, "leave quota for them, set maxSurge to 0, or "+useReimage,
			"maxSurge %s is no limit to EKS, which launches up to %d extra machines", settings.MaxSurge, surge)
	}
	if settings.MaxUnavailable.Value > 0 && settings.MaxUnavailable.Of(size) < settings.MaxSurge.Of(size) {
		r.warn(spec.CodeSettingIgnored, "set maxSurge to 0 to have EKS drain first",
			"maxUnavailable %s is ignored: EKS has one number for both settings, and gets the larger", settings.MaxUnavailable)
	}
}

func (r *review) nativeWaits() {
	settings := r.wanted
	// The default is twice EKS's limit, so it gets the warning too.
	if settings.DrainTimeout != eksPatience {
		r.warn(spec.CodeSettingIgnored, useReimage+" to choose it",
			"drainTimeout %s is ignored: EKS fails its update when a drain takes %s", settings.DrainTimeout, eksPatience)
	}
	if settings.Soak != 0 {
		r.warn(spec.CodeSettingIgnored, useReimage+" to choose it", "soak %s is ignored: EKS waits 1m after each drain", settings.Soak)
	}
	if settings.ProvisionTimeout != eksPatience {
		r.warn(spec.CodeSettingIgnored, useReimage+" to choose it",
			"provisionTimeout %s is ignored: EKS waits %s for a node to join", settings.ProvisionTimeout, eksPatience)
	}
	if settings.OnDrainTimeout != spec.OnTimeoutFail {
		r.warn(spec.CodeSettingIgnored, useReimage+" to choose it",
			"onDrainTimeout %s is ignored: a drain that runs out of time fails EKS's update", settings.OnDrainTimeout)
	}
}
