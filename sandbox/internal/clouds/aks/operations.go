package aks

import (
	"context"
	"crypto/rand"
	"net/http"
	"strings"
	"time"

	"github.com/google/uuid"
)

const (
	inProgress, succeeded, failed, canceled = "InProgress", "Succeeded", "Failed", "Canceled"
	deleting, deletingMachines              = "Deleting", "DeletingMachines"

	operationsPath = "/subscriptions/" + subscription + "/providers/Microsoft.ContainerService/locations/" + region + "/operations/"
	// leastOperation is the real time that an operation takes before it does anything.
	leastOperation = 10 * time.Second
)

type operation struct {
	id      string
	cluster *cluster
	// pool is nil in an operation on the whole cluster.
	pool *pool
	// query is the signed part of the operation's address, which must come back verbatim.
	query   string
	started time.Time
	ended   time.Time
	status  string
	failure *fault
	cancel  context.CancelFunc
}

func newID() string { return uuid.NewString() }

func interrupted(err error) *fault { return faultf("InternalOperationError", "%v", err) }

// newOperation makes one the cluster's running operation.
func (e *emulator) newOperation(c *cluster) *operation {
	op := &operation{
		id: newID(), cluster: c, started: time.Now(), status: inProgress,
		query: "api-version=2025-03-01&t=1&c=" + strings.Repeat(rand.Text(), 80) + "&s=" + rand.Text(),
	}
	e.operations[op.id], c.running = op, op
	return op
}

// inTheWay is the refusal of any other change while the operation runs.
func (op *operation) inTheWay() reply {
	state, subject := op.cluster.plane.state, "managed cluster "+op.cluster.Spec.Name
	if op.pool != nil {
		state, subject = op.pool.state, "agent pool "+op.pool.name
	}
	return faultf("OperationNotAllowed", "Operation is not allowed because there's an in progress %s operation (operation ID: %s) on %s. Please wait for it to finish.",
		state, op.id, subject).fromAKS(http.StatusConflict)
}

// begin puts a pool into a state until its work, which runs without the lock, has ended.
func (e *emulator) begin(p *pool, state string, work func(context.Context, *pool) *fault) reply {
	ctx, cancel := context.WithCancel(e.life)
	op := e.newOperation(p.cluster)
	op.pool, op.cancel = p, cancel
	before := p.state
	p.state, p.eTag = state, newID()
	go func() {
		defer cancel()
		var failure *fault
		if p.cluster.Spend(ctx, leastOperation) == nil {
			failure = work(ctx, p)
		}
		e.mu.Lock()
		defer e.mu.Unlock()
		switch {
		case ctx.Err() != nil:
			op.status, op.failure = canceled, faultf(canceled, "The operation was aborted.")
		case failure != nil && failure.Code == canceled:
			op.status, op.failure = canceled, failure
		case failure != nil:
			op.status, op.failure = failed, failure
		default:
			op.status = succeeded
		}
		op.end(state, before)
	}()
	return op.accepted(e.cfg.URL)
}

func (op *operation) end(state, before string) {
	p := op.pool
	p.cluster.running, p.eTag, op.ended = nil, newID(), time.Now()
	switch {
	case op.status == succeeded && state == deleting:
		delete(p.cluster.pools, p.name)
	case op.status == succeeded && state == deletingMachines:
		// Only a PUT mends a pool that has failed.
		p.state = before
	default:
		p.state, p.failure = op.status, op.failure
	}
}

func (op *operation) accepted(base string) reply {
	return reply{status: http.StatusAccepted, changed: true, header: map[string]string{
		"Azure-AsyncOperation": base + operationsPath + op.id + "?" + op.query,
	}}
}

func (e *emulator) getOperation(r *call) reply {
	op := e.operations[r.PathValue("id")]
	if op == nil {
		return faultf("NotFound", "Could not find the operation %s.", r.PathValue("id")).fromAKS(http.StatusNotFound)
	}
	if r.URL.RawQuery != op.query {
		return faultf("InvalidAsyncOperationSignature", "The signature of the operation's address is not valid.").fromARM(http.StatusBadRequest)
	}
	if !e.allows(op.cluster, pollAction) {
		return forbidden(pollAction, r.URL.Path)
	}
	if wait := op.cluster.ration(&e.polls, operationPolls); wait > 0 {
		return throttled(wait)
	}
	body := object{"name": op.id, "status": op.status, "startTime": op.started.UTC()}
	if op.status != inProgress {
		body["endTime"] = op.ended.UTC()
	}
	if op.failure != nil {
		body["error"] = op.failure
	}
	return ok(body)
}

// abort stops the pool's operation and undoes nothing.
func (e *emulator) abort(r *call) reply {
	op := r.cluster.running
	if op == nil || op.pool != r.pool {
		return faultf("OperationNotAllowed", "Agent pool %s has no running operation to abort.", r.pool.name).fromAKS(http.StatusConflict)
	}
	r.pool.state = "Canceling"
	op.cancel()
	return op.accepted(e.cfg.URL)
}
