package aks

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"net/http"
	"slices"
)

const poolsPerPage = 2

type pool struct {
	properties
	cluster *cluster
	name    string
	// scaleSet is the name of the scale set behind the pool, and instances how many it has numbered.
	scaleSet  string
	instances int
	machines  []*machine
	// version and image are what a new machine gets.
	version, image string
	state, power   string
	fillsIn        fillsIn
	// upgrade is nil unless a blue-green one is running or stopped.
	upgrade *blueGreen
	// failure is that of the last operation.
	failure *fault
	eTag    string
	puts    bucket
}

// addPool starts a pool on the latest image, with no machine yet.
func (c *cluster) addPool(name string, props properties, version string) *pool {
	p := &pool{properties: props, cluster: c, name: name, version: version, state: succeeded, power: "Running", eTag: newID()}
	p.image, p.scaleSet = p.imageOf(latestBuild), fmt.Sprintf("aks-%s-%08d-vmss", name, rand.IntN(1e8))
	if p.OSType == windows {
		p.scaleSet = "aks" + name
	}
	c.pools[name] = p
	return p
}

func (c *cluster) sortedPools() []*pool {
	return slices.SortedFunc(maps.Values(c.pools), func(a, b *pool) int { return cmp.Compare(a.name, b.name) })
}

func (p *pool) id() string { return p.cluster.id() + "/agentPools/" + p.name }

func (p *pool) document(v apiVersion) document {
	reported := object{
		"eTag": p.eTag, "provisioningState": p.state, "powerState": object{"code": p.power},
		"currentOrchestratorVersion": p.version, "nodeImageVersion": p.image,
	}
	if p.failure != nil {
		reported["status"] = object{"provisioningError": p.failure}
	}
	return document{p.properties, reported, v}
}

func (p *pool) resource(v apiVersion) object {
	return object{"id": p.id(), "name": p.name, "type": "Microsoft.ContainerService/managedClusters/agentPools", "properties": p.document(v)}
}

func getPool(r *call) reply { return ok(r.pool.resource(r.version)) }

func (e *emulator) listPools(r *call) reply {
	var items []object
	for _, p := range r.cluster.sortedPools() {
		items = append(items, p.resource(r.version))
	}
	return e.page(r, items, poolsPerPage)
}

// blocked returns the refusal that a change meets for its preconditions or for another operation.
func (r *call) blocked() (refusal reply, refused bool) {
	match, noneMatch := r.Header.Get("If-Match"), r.Header.Get("If-None-Match")
	switch running := r.cluster.running; {
	case match != "" && noneMatch != "":
		return faultf("BadRequest", "If-Match and If-None-Match cannot both be set.").fromAKS(http.StatusBadRequest), true
	case match != "" && (r.pool == nil || match != "*" && match != r.pool.eTag), noneMatch == "*" && r.pool != nil:
		return faultf("PreconditionFailed", "The precondition does not hold for the agent pool's current eTag.").fromAKS(http.StatusPreconditionFailed), true
	case running != nil:
		return running.inTheWay(), true
	}
	return reply{}, false
}

func (e *emulator) putPool(r *call) reply {
	if refusal, refused := r.blocked(); refused {
		return refusal
	}
	var body struct {
		Name       string          `json:"name"`
		Properties json.RawMessage `json:"properties"`
	}
	if err := json.Unmarshal(r.body, &body); err != nil {
		return faultf("InvalidRequestContent", "The request content is not valid: %v.", err).fromARM(http.StatusBadRequest)
	}
	next, sent, err := parseProperties(body.Properties, r.version)
	if err != nil {
		return faultf("UnmarshalError", "The properties are not valid: %v.", err).fromAKS(http.StatusBadRequest)
	}
	name := r.PathValue("pool")
	if body.Name != "" && body.Name != name {
		return invalid("The name '%s' in the body does not match '%s' in the URL.", body.Name, name).fromAKS(http.StatusBadRequest)
	}
	if f := e.checkSubnets(r.cluster, next); f != nil {
		return f.fromARM(http.StatusForbidden)
	}
	if r.pool == nil {
		return e.createPool(r, name, next, sent)
	}
	return e.updatePool(r, next, sent)
}

func (e *emulator) createPool(r *call, name string, props properties, sent map[string]json.RawMessage) reply {
	if len(sent) > 0 {
		return invalid("The read-only properties %v cannot be set on a new agent pool.", slices.Sorted(maps.Keys(sent))).fromAKS(http.StatusBadRequest)
	}
	if f := r.cluster.admitNew(name, &props); f != nil {
		return f.fromAKS(http.StatusBadRequest)
	}
	props.OrchestratorVersion = cmp.Or(props.OrchestratorVersion, r.cluster.Minor())
	version, f := r.cluster.exactVersion(props.OrchestratorVersion, "", maxSkew)
	if f = cmp.Or(f, r.cluster.checkQuota(*props.Count)); f != nil {
		return f.fromAKS(http.StatusBadRequest)
	}
	p := r.cluster.addPool(name, props, version)
	accepted := e.begin(p, "Creating", e.reconcile)
	accepted.status, accepted.body = http.StatusCreated, p.resource(r.version)
	return accepted
}

// updatePool replaces every property, so it loses those that the call's API version lacks.
func (e *emulator) updatePool(r *call, next properties, sent map[string]json.RawMessage) reply {
	p := r.pool
	image := p.image
	if text, found := sent["nodeImageVersion"]; found && (json.Unmarshal(text, &image) != nil || image != p.image && !r.version.preview()) {
		return invalid("nodeImageVersion is read-only in this API version.").fromAKS(http.StatusBadRequest)
	}
	if r.version.preview() {
		next.BlueGreen.keepLeftOut(p.BlueGreen)
	}
	if f := p.admitUpdate(&next); f != nil {
		return f.fromAKS(http.StatusBadRequest)
	}
	if image != p.image || r.version.preview() && p.namesBlueVersion(next) {
		return e.beginRollback(r, next, image)
	}
	version, f := r.cluster.exactVersion(next.OrchestratorVersion, p.version, maxSkew)
	if f == nil && version != p.version {
		f = cmp.Or(p.checkSnapshot(next), p.checkUpgradeBudgets(r.Context(), true))
	}
	upgrade, refusal := p.admitBlueGreen(&next, version != p.version)
	if f = cmp.Or(f, refusal, p.cluster.checkQuota(*next.Count-len(p.existing()))); f != nil {
		return f.fromAKS(http.StatusBadRequest)
	}
	state := "Updating"
	if *next.Count != *p.Count {
		state = "Scaling"
	}
	p.properties, p.upgrade = next, upgrade
	p.set(p.fillsIn.OnPut)
	if version != p.version {
		state, p.version = upgrading, version
		if !next.fromSnapshot() {
			p.image = p.imageOf(latestBuild)
		}
		p.set(p.fillsIn.OnUpgrade)
	}
	if upgrade != nil || slices.ContainsFunc(p.staying(), p.outdated) {
		state = upgrading
	}
	accepted := e.begin(p, state, e.reconcile)
	accepted.status, accepted.body = http.StatusOK, p.resource(r.version)
	return accepted
}

func (e *emulator) beginRollback(r *call, next properties, image string) reply {
	p := r.pool
	if f := p.admitRollback(next.OrchestratorVersion, image); f != nil {
		return f.fromAKS(http.StatusBadRequest)
	}
	p.properties, p.version, p.image, p.upgrade.rollingBack = next, p.upgrade.version, image, true
	accepted := e.begin(p, upgrading, e.reconcile)
	accepted.status, accepted.body = http.StatusOK, p.resource(r.version)
	return accepted
}

func (p *properties) fromSnapshot() bool { return p.others["creationData"] != nil }

// checkSnapshot refuses a new version that names the snapshot of the old one.
func (p *pool) checkSnapshot(next properties) *fault {
	if !next.fromSnapshot() || p.cluster.extras.SnapshotsKeepTheImage {
		return nil
	}
	return invalid("The snapshot in creationData is of version %s, and not of %s.", p.version, next.OrchestratorVersion)
}

func (e *emulator) upgradeImage(r *call) reply {
	if refusal, refused := r.blocked(); refused {
		return refusal
	}
	p := r.pool
	if f := p.checkUpgradeBudgets(r.Context(), false); f != nil {
		return f.fromAKS(http.StatusBadRequest)
	}
	if r.version.preview() {
		upgrade, f := p.admitBlueGreen(&p.properties, p.image != p.imageOf(latestBuild))
		if f != nil {
			return f.fromAKS(http.StatusBadRequest)
		}
		p.upgrade = upgrade
	}
	p.image = p.imageOf(latestBuild)
	p.set(p.fillsIn.OnUpgrade)
	accepted := e.begin(p, "UpgradingNodeImageVersion", e.reconcile)
	accepted.body = p.resource(r.version)
	return accepted
}

func (e *emulator) deletePool(r *call) reply {
	if r.pool == nil {
		return reply{status: http.StatusNoContent}
	}
	if refusal, refused := r.blocked(); refused {
		return refusal
	}
	if r.pool.lastSystemPool() {
		return needsSystemPool().fromAKS(http.StatusBadRequest)
	}
	machines, settings := slices.Clone(r.pool.machines), r.pool.UpgradeSettings
	force := r.URL.Query().Get("ignore-pod-disruption-budget") == "true"
	return e.begin(r.pool, deleting, func(ctx context.Context, p *pool) *fault {
		if force {
			return terminate(ctx, machines)
		}
		return p.cluster.retire(ctx, machines, settings)
	})
}
