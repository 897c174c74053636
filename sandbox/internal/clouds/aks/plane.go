package aks

import (
	"cmp"
	"context"
	"encoding/json"
	"maps"
	"net/http"
	"slices"
	"sync/atomic"
	"time"

	"github.com/poolroll/poolroll/sandbox/internal/cloud"
)

const (
	upgrading = "Upgrading"
	// planeUpgrade is the real time that an upgrade takes before the API server changes.
	planeUpgrade = 5 * time.Minute
)

// reportedOfCluster are the properties that a PUT does not store as they were sent.
var reportedOfCluster = []string{"provisioningState", "powerState", "status", "kubernetesVersion", "currentKubernetesVersion", "agentPoolProfiles"}

// controlPlane is what PUTs of the cluster have left. Before the first it has only an eTag.
type controlPlane struct {
	eTag, state string
	// asked is the version as it was written, and target the patch that it stands for.
	asked, target string
	// reached is read by running operations, which hold no lock.
	reached atomic.Pointer[string]
	failure *fault
	puts    bucket
}

func (p *controlPlane) unfinished() bool { return p.state != "" && p.state != succeeded }

// reportedVersion is the target from the start of an upgrade, and after its failure.
func (c *cluster) reportedVersion() string {
	if c.plane.unfinished() {
		return c.plane.target
	}
	return c.version()
}

// clusterRequest is the part of a PUT that has rules.
type clusterRequest struct {
	Location   string `json:"location"`
	Properties struct {
		Version string `json:"kubernetesVersion"`
		Pools   []struct {
			Name    string `json:"name"`
			Version string `json:"orchestratorVersion"`
		} `json:"agentPoolProfiles"`
		AutoUpgradeProfile struct{ UpgradeChannel string } `json:"autoUpgradeProfile"`
		UpgradeSettings    struct {
			OverrideSettings struct {
				ForceUpgrade bool      `json:"forceUpgrade"`
				Until        time.Time `json:"until"`
			} `json:"overrideSettings"`
		} `json:"upgradeSettings"`
	} `json:"properties"`
}

// putCluster replaces the cluster's properties, so it loses those that are left out or that the call's API version lacks.
func (e *emulator) putCluster(r *call) reply {
	c := r.cluster
	if match := r.Header.Get("If-Match"); match != "" && match != "*" && match != c.plane.eTag {
		return faultf("PreconditionFailed", "The precondition does not hold for the managed cluster's current eTag.").fromAKS(http.StatusPreconditionFailed)
	}
	if c.running != nil {
		return c.running.inTheWay()
	}
	var request clusterRequest
	var whole struct{ Properties object }
	if err := cmp.Or(json.Unmarshal(r.body, &request), json.Unmarshal(r.body, &whole)); err != nil {
		return faultf("InvalidRequestContent", "The request content is not valid: %v.", err).fromARM(http.StatusBadRequest)
	}
	if request.Location == "" {
		return faultf("LocationRequired", "The location property is required for this definition.").fromARM(http.StatusBadRequest)
	}
	target, f := c.planeVersion(request.Properties.Version)
	if f != nil {
		return f.fromAKS(http.StatusBadRequest)
	}
	along, f := c.poolsTakenAlong(request, target)
	if f = cmp.Or(f, c.checkDeprecatedAPIs(request, target)); f != nil {
		return f.fromAKS(http.StatusBadRequest)
	}

	r.version.narrowCluster(whole.Properties)
	maps.DeleteFunc(whole.Properties, func(name string, _ any) bool { return slices.Contains(reportedOfCluster, name) })
	c.extras.Properties = whole.Properties
	c.plane.asked = cmp.Or(request.Properties.Version, c.plane.asked)
	accepted := e.beginPlane(c, target, along)
	accepted.status, accepted.body = http.StatusOK, e.getCluster(r).body
	return accepted
}

func (e *emulator) beginPlane(c *cluster, target string, along []*pool) reply {
	op := e.newOperation(c)
	c.plane.state, c.plane.target, c.plane.failure, c.plane.eTag = "Updating", target, nil, newID()
	if target != c.version() {
		c.plane.state = upgrading
	}
	go func() {
		failure := e.upgradePlane(e.life, c, target)
		if failure == nil {
			failure = e.reconcilePools(e.life, c, along)
		}
		e.mu.Lock()
		defer e.mu.Unlock()
		op.status, op.failure, op.ended = outcome(failure), failure, time.Now()
		c.running, c.plane.state, c.plane.failure, c.plane.eTag = nil, op.status, failure, newID()
	}()
	return op.accepted(e.cfg.URL)
}

func outcome(failure *fault) string {
	if failure != nil {
		return failed
	}
	return succeeded
}

func (e *emulator) upgradePlane(ctx context.Context, c *cluster, target string) *fault {
	if target == c.version() {
		return nil
	}
	if err := cloud.Sleep(ctx, c.Scale(planeUpgrade)); err != nil {
		return interrupted(err)
	}
	// Only the cluster's one running operation counts these.
	if c.extras.FailedUpgrades > 0 {
		c.extras.FailedUpgrades--
		return faultf("ControlPlaneAddOnsNotReady", "Pods not in Running status: konnectivity-agent.")
	}
	if err := c.RestartAt(minorOf(target), 0); err != nil {
		return interrupted(err)
	}
	c.plane.reached.Store(&target)
	return nil
}

// reconcilePools rolls the pools that the PUT took along, and resumes any roll that was left unfinished.
func (e *emulator) reconcilePools(ctx context.Context, c *cluster, along []*pool) *fault {
	e.mu.Lock()
	for _, p := range along {
		p.OrchestratorVersion, p.version = c.plane.asked, c.version()
		p.image = p.imageOf(latestBuild)
	}
	pending := slices.DeleteFunc(c.sortedPools(), func(p *pool) bool { return !slices.ContainsFunc(p.staying(), p.outdated) })
	e.mu.Unlock()
	for _, p := range pending {
		e.setState(p, upgrading, nil)
		failure := e.reconcile(ctx, p)
		e.setState(p, outcome(failure), failure)
		if failure != nil {
			return failure
		}
	}
	return nil
}

func (e *emulator) setState(p *pool, state string, failure *fault) {
	e.mu.Lock()
	defer e.mu.Unlock()
	p.state, p.failure, p.eTag = state, failure, newID()
}
