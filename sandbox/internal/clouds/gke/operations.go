package gke

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/poolroll/poolroll/sandbox/internal/cloud"
)

const (
	upgradeNodes = "UPGRADE_NODES"
	// Google does not publish how many pools may upgrade at once.
	maxParallelUpgrades = 4
	// operationTime is about what a real operation takes that touches no machine.
	operationTime = 15 * time.Second
)

// operation is the GKE API's own type, not google.longrunning's.
type operation struct {
	Name          string      `json:"name"`
	Zone          string      `json:"zone"`
	SelfLink      string      `json:"selfLink"`
	OperationType string      `json:"operationType"`
	Status        string      `json:"status"`
	TargetLink    string      `json:"targetLink"`
	StartTime     string      `json:"startTime"`
	EndTime       string      `json:"endTime,omitempty"`
	StatusMessage string      `json:"statusMessage,omitempty"`
	Error         *rpcStatus  `json:"error,omitempty"`
	Conditions    []condition `json:"nodepoolConditions,omitempty"`

	pool   *pool
	cancel context.CancelFunc
}

type rpcStatus struct {
	Code    int    `json:"code"`
	Message string `json:"message"`
}

// work is the body of an operation. It runs without the lock.
type work func(context.Context) error

// soon is work that takes effect all at once.
func (c *cluster) soon(step func()) work {
	return func(context.Context) error {
		c.locked(step)
		return nil
	}
}

func (c *cluster) unfinished() []*operation {
	return slices.DeleteFunc(slices.Clone(c.operations), func(o *operation) bool { return o.Status == "DONE" })
}

// makeRoom lets only upgrades of different pools overlap, since nothing else is
// documented to.
func (c *cluster) makeRoom(kind string, p *pool) *refusal {
	running := c.unfinished()
	for _, other := range running {
		if kind != upgradeNodes || other.OperationType != upgradeNodes || other.pool == p {
			return precondition("Cluster is running incompatible operation %s.", other.Name)
		}
	}
	if len(running) >= maxParallelUpgrades {
		return refuse(http.StatusTooManyRequests, "RESOURCE_EXHAUSTED", "resourceExhausted", "Too many operations are running on the cluster.")
	}
	return nil
}

// begin starts an operation on a pool, or with none on the cluster. Its effects
// show only after a while.
func (c *cluster) begin(kind string, p *pool, do work) (any, *refusal) {
	if refused := c.makeRoom(kind, p); refused != nil {
		return nil, refused
	}
	ctx, cancel := context.WithCancel(c.life)
	o := &operation{
		Name:          fmt.Sprintf("operation-%d-%s", time.Now().UnixMilli(), randomHex()),
		OperationType: kind, Status: "RUNNING", StartTime: timestamp(),
		// An operation names the project by its number.
		TargetLink: c.link(c.projectNumber),
		pool:       p, cancel: cancel,
	}
	o.Zone, o.SelfLink = c.location, strings.TrimSuffix(o.TargetLink, "/clusters/"+c.Spec.Name)+"/operations/"+o.Name
	if p != nil {
		o.TargetLink += "/nodePools/" + p.Name
	}
	c.operations = append(c.operations, o)
	go func() {
		defer cancel()
		err := c.Spend(ctx, operationTime)
		if err == nil {
			err = do(ctx)
		}
		c.locked(func() { o.end(err) })
	}()
	accepted := *o
	accepted.Status = "PENDING"
	return accepted, nil
}

func (o *operation) end(err error) {
	const aborted, exhausted, internal = 10, 8, 13 // gRPC codes
	o.Status, o.EndTime = "DONE", timestamp()
	switch {
	case err == nil:
	case errors.Is(err, context.Canceled):
		o.Error = &rpcStatus{aborted, "Operation was aborted: " + o.Name + "."}
	case errors.Is(err, cloud.ErrQuota):
		o.Error = &rpcStatus{exhausted, "Insufficient quota to satisfy the request: " + quotaMessage}
		o.Conditions = []condition{{"GCE_QUOTA_EXCEEDED", "RESOURCE_EXHAUSTED", quotaMessage}}
	case errors.Is(err, cloud.ErrStockout):
		o.Error = &rpcStatus{exhausted, "Google Compute Engine: not all instances are running."}
		o.Conditions = []condition{{"GCE_STOCKOUT", "UNAVAILABLE", stockoutMessage}}
	default:
		o.Error = &rpcStatus{internal, err.Error()}
	}
	if o.Error != nil {
		o.StatusMessage = o.Error.Message
	}
	if p := o.pool; p != nil {
		p.Status, p.Conditions, p.Etag = "RUNNING", o.Conditions, randomHex()
		if err != nil && !errors.Is(err, context.Canceled) {
			p.Status = "ERROR"
		}
	}
}

func (c *cluster) listOperations(r call) (any, *refusal) {
	if r.PathValue("location") != c.location {
		return struct{}{}, nil
	}
	return map[string][]*operation{"operations": c.operations}, nil
}

func (c *cluster) operation(r call) (*operation, *refusal) {
	for _, o := range c.operations {
		if o.Name == r.PathValue("operation") && r.PathValue("location") == c.location {
			return o, nil
		}
	}
	return nil, notFound("Not found: operation %s.", r.PathValue("operation"))
}

func (c *cluster) getOperation(r call) (any, *refusal) { return c.operation(r) }

func (c *cluster) cancelOperation(r call) (any, *refusal) {
	o, refused := c.operation(r)
	if refused != nil {
		return nil, refused
	}
	if o.OperationType != upgradeNodes || o.Status == "DONE" {
		return nil, precondition("Only a node upgrade in progress can be cancelled.")
	}
	if u := o.pool.upgrade; u != nil && u.phase == deletingBlue {
		return nil, precondition("A blue-green upgrade cannot be cancelled once the blue pool is being deleted.")
	}
	o.Status = "ABORTING"
	o.cancel()
	return struct{}{}, nil
}
