package gke

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/poolroll/poolroll/sandbox/internal/cloud"
	"github.com/poolroll/poolroll/sandbox/internal/spec"
)

const (
	region = "us-central1"

	containerRoot = "https://container.googleapis.com/v1"
	computeRoot   = "https://www.googleapis.com/compute/v1"
	// The links of GKE's instance templates name Compute Engine's beta.
	templateRoot = "https://www.googleapis.com/compute/beta"

	callsPerMinute = 3000
	maxLabels      = 64
)

var (
	// The last three are for copies of real clusters. Google has no such zones, so no recorded pool is in one.
	zones = []string{region + "-a", region + "-b", region + "-c", region + "-x", region + "-y", region + "-z"}

	resourceName = regexp.MustCompile(`^[a-z]([a-z0-9-]{0,38}[a-z0-9])?$`)
	labelKey     = regexp.MustCompile(`^[a-z][a-z0-9_-]{0,62}$`)
	labelValue   = regexp.MustCompile(`^[a-z0-9_-]{0,63}$`)
)

// cluster is a GKE cluster and the project around it.
type cluster struct {
	*cloud.Cluster
	life                             context.Context
	project, projectNumber, location string
	id, emulatorHost                 string
	channel                          string
	autopilot                        bool
	emulated                         string
	endOfSupport                     time.Time
	explicitZero                     zeroReading
	taintReading                     taintReading
	ways                             ways
	movingDefaults, reservedLabels   bool
	// hidesImages is set if new pools have no nodeImageConfig, as in GKE's older replies.
	hidesImages bool
	soakLimit   time.Duration
	calls       *rate.Limiter
	following   sync.Once

	mu          sync.Mutex
	labels      map[string]string
	fingerprint string
	upgradeCap  int64
	maintenance maintenancePolicy
	// master is the version of the last upgrade, and masterFailures how many more are to fail.
	master         string
	masterFailures int
	pools          []*pool
	templates      map[string]*template
	operations     []*operation
	zoneOperations []*zoneOperation
}

func projectOf(cluster string) string { return "sandbox-" + cluster }

// newCluster makes a regional cluster if a pool spans zones, and a zonal one otherwise.
func newCluster(ctx context.Context, core *cloud.Cluster, index int, emulatorURL string) (*cluster, error) {
	if !resourceName.MatchString(core.Spec.Name) {
		return nil, errors.New("name: on gke it must start with a letter, and have only lowercase letters, digits and hyphens")
	}
	c := &cluster{
		Cluster: core, life: ctx, explicitZero: zeroIgnored, taintReading: taintsListed, ways: byIP, soakLimit: defaultSoakLimit,
		id: randomHex(), emulatorHost: strings.TrimPrefix(emulatorURL, "https://"),
		project: projectOf(core.Spec.Name), projectNumber: fmt.Sprint(482910375600 + index), location: zones[0],
		calls:  rate.NewLimiter(rate.Every(core.Scale(time.Minute)/callsPerMinute), callsPerMinute),
		labels: map[string]string{"owner": "sandbox"}, fingerprint: randomHex(), templates: map[string]*template{},
		maintenance: maintenancePolicy{Version: randomHex()},
	}
	if slices.ContainsFunc(core.Spec.Pools, func(p spec.Pool) bool { return p.Zones > 1 || p.CopiedZones != nil }) {
		c.location = region
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, p := range core.Spec.Pools {
		if err := c.seed(p); err != nil {
			return nil, err
		}
	}
	return c, nil
}

func (c *cluster) link(project string) string {
	scope := "zones"
	if c.location == region {
		scope = "locations"
	}
	return fmt.Sprintf("%s/projects/%s/%s/%s/clusters/%s", containerRoot, project, scope, c.location, c.Spec.Name)
}

func (c *cluster) setLabels(r call) (any, *refusal) {
	var request struct {
		Name             string            `json:"name"`
		ResourceLabels   map[string]string `json:"resourceLabels"`
		LabelFingerprint string            `json:"labelFingerprint"`
	}
	if refused := r.decode(&request); refused != nil {
		return nil, refused
	}
	if refused := cmp.Or(checkLabels(request.ResourceLabels), c.admitLabels()); refused != nil {
		return nil, refused
	}
	if request.LabelFingerprint != c.fingerprint {
		return nil, precondition("Labels could not be set due to fingerprint mismatch.")
	}
	return c.begin("UPDATE_CLUSTER", nil, c.soon(func() {
		c.labels, c.fingerprint = request.ResourceLabels, randomHex()
		// New machines carry the cluster's labels. Those that exist stay as they are.
		for _, p := range c.pools {
			c.renewTemplates(p)
		}
	}))
}

func checkLabels(labels map[string]string) *refusal {
	if len(labels) > maxLabels {
		return invalid("A resource may have at most %d labels.", maxLabels)
	}
	for key, value := range labels {
		if !labelKey.MatchString(key) || !labelValue.MatchString(value) {
			return invalid("Invalid label %q: %q. Keys and values have at most 63 lowercase letters, digits, underscores and dashes.", key, value)
		}
	}
	return nil
}

// locked runs a step of background work.
func (c *cluster) locked(step func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	step()
}

func randomHex() string { return fmt.Sprintf("%08x", rand.Uint32()) }

// timestamp has a fixed width, so that timestamps sort as text.
func timestamp() string { return time.Now().UTC().Format("2006-01-02T15:04:05.000000000Z") }
