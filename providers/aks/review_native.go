package aks

import (
	"fmt"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/containerservice/armcontainerservice/v9"

	"github.com/poolroll/poolroll/internal/rules/runs"
	"github.com/poolroll/poolroll/internal/rules/spec"
)

const otherStrategy = "use strategy reimage or replace"

// reviewNative says what AKS's own roll would make of a pool and its settings.
func (pl *pool) reviewNative(cluster armcontainerservice.ManagedClusterProperties, settings spec.Settings, now time.Time) []runs.Finding {
	findings := []runs.Finding{pl.finding(spec.CodeNativeRoll, runs.Warning,
		"AKS chooses and drains the nodes, so poolroll cannot protect local volumes or bound the number of machines and serving nodes; "+
			"a roll that stops keeps its upgrade settings, and may keep surge machines and cordons, until it is resumed",
		otherStrategy+" to keep every promise")}
	if pl.spot() {
		return append(findings, pl.finding(spec.CodeUnsupportedPool, runs.Blocker,
			"AKS reimages the machines of a spot pool without draining them", otherStrategy))
	}
	findings = append(findings, pl.reviewForceUpgrade(cluster, now)...)
	tags := delegationTags
	if pl.lineage().Generation > 0 {
		tags += lineageTags
	}
	findings = append(findings, pl.reviewTags(tags)...)
	return append(findings, pl.reviewSettings(settings)...)
}

func (pl *pool) reviewForceUpgrade(cluster armcontainerservice.ManagedClusterProperties, now time.Time) []runs.Finding {
	until := forcedUntil(cluster, now)
	if until == "" {
		return nil
	}
	return []runs.Finding{pl.finding(spec.CodeUnsupportedPool, runs.Blocker,
		"the cluster has forceUpgrade on until "+until+", so AKS may bypass disruption budgets",
		"run `az aks update --disable-force-upgrade`, or "+otherStrategy)}
}

func (pl *pool) reviewSettings(settings spec.Settings) []runs.Finding {
	var findings []runs.Finding
	refuse := func(message, fix string) {
		findings = append(findings, pl.finding(spec.CodeSettingRefused, runs.Blocker, message, fix))
	}
	warn := func(message, fix string) {
		findings = append(findings, pl.finding(spec.CodeSettingIgnored, runs.Warning, message, fix))
	}
	minutes := func(name string, asked spec.Duration, sent, least, most int) {
		switch {
		case sent < least || sent > most:
			refuse(fmt.Sprintf("%s is %s, and AKS takes %d to %d minutes",
				name, asked, least, most), "choose a value in that range, or "+otherStrategy)
		case asked.Std()%time.Minute != 0:
			warn(fmt.Sprintf("%s is %s, and AKS takes whole minutes, so it is rounded up to %dm", name, asked, sent), "write whole minutes")
		}
	}
	sent := rollSettingsFor(settings)
	minutes("drainTimeout", settings.DrainTimeout, sent.DrainMinutes, leastDrainMinutes, mostDrainMinutes)
	minutes("soak", settings.Soak, sent.SoakMinutes, 0, mostSoakMinutes)

	surges := settings.MaxSurge.Value > 0
	switch {
	case !surges && pl.Mode == modeSystem:
		refuse("maxSurge is 0, and AKS takes no maxUnavailable on a System pool", "set maxSurge to 1 or more")
	case pl.Count+spec.SurgeOf(settings, pl.Count) > mostMachines:
		refuse(fmt.Sprintf("maxSurge is %s, and AKS takes 0 to %d for this pool, to stay within %d machines",
			settings.MaxSurge, mostMachines-pl.Count, mostMachines),
			"lower maxSurge")
	case surges && settings.MaxUnavailable.Value > 0:
		warn(fmt.Sprintf("maxUnavailable %s is ignored, since AKS takes either it or maxSurge", settings.MaxUnavailable), "set one of them to 0")
	}

	behavior := "Schedule"
	does := spec.OnTimeoutFail
	if pl.UpgradeSettings.Undrainable == "Cordon" {
		behavior = "Cordon"
		does = spec.OnTimeoutQuarantine
	}
	if settings.OnDrainTimeout != does {
		warn(fmt.Sprintf("onDrainTimeout %s is ignored: AKS follows the pool's undrainableNodeBehavior, %s, which is like %s",
			settings.OnDrainTimeout, behavior, does),
			"set onDrainTimeout to "+string(does)+", or "+otherStrategy)
	}
	if settings.ProvisionTimeout != spec.DefaultSettings().ProvisionTimeout {
		warn(fmt.Sprintf("provisionTimeout %s is ignored, since AKS decides how long to wait for a node",
			settings.ProvisionTimeout), "leave it out, or "+otherStrategy)
	}
	return findings
}
