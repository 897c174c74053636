// Package control starts, steers and reads upgrades through Temporal.
package control

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	enumspb "go.temporal.io/api/enums/v1"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/converter"
	"go.temporal.io/sdk/temporal"

	"github.com/poolroll/poolroll/internal/rules/runs"
	"github.com/poolroll/poolroll/internal/rules/spec"
	"github.com/poolroll/poolroll/internal/text"
	"github.com/poolroll/poolroll/workflows"
)

// ErrUnknown means that no upgrade has had this name.
var ErrUnknown = errors.New("no such upgrade")

// Unknown is ErrUnknown for a name.
func Unknown(name string) error {
	return fmt.Errorf("%w: %q; poolroll status lists them", ErrUnknown, name)
}

// digestMemo holds a digest of the file and flags that an upgrade was started with.
const digestMemo = "digest"

// Client is a view of one installation's upgrades.
type Client struct {
	Temporal client.Client
	// Brief leaves out the notes and messages that only a large upgrade's history has.
	Brief bool
	// results is nil in a client that keeps nothing between calls.
	results *poolResults
}

// New returns a client that is fit to follow a large upgrade: it keeps what it has read of the history.
func New(connection client.Client) Client {
	return Client{Temporal: connection, results: &poolResults{}}
}

// Run is one run of an upgrade.
type Run struct {
	runs.Status
	// ID is Temporal's run ID.
	ID     string
	digest string
	// Terminated is set if its workflow was stopped from outside, and Restoring if some of its pools have yet to end then.
	Terminated bool
	Restoring  bool
	// Busy is set if it, or one of its pools, has news that it has yet to act on.
	Busy bool
	// overdue is set if a task of its workflows has long waited for a worker.
	overdue bool
}

// Over reports whether nothing more will happen to the run or its pools.
func (r Run) Over() bool { return r.Phase.Ended() && !r.Restoring }

// StartedWith reports whether the run has exactly this file. Started is the file in its input.
func (r Run) StartedWith(file, started spec.Upgrade) bool {
	wanted, err := digestOf(file)
	actual, startedErr := digestOf(started)
	return err == nil && startedErr == nil && wanted == cmp.Or(r.digest, actual)
}

// ErrRunning means that a run of that name is under way, which may be for other pools.
var ErrRunning = errors.New("it is running already")

// Start starts an upgrade and returns its run ID.
func (c Client) Start(ctx context.Context, input workflows.UpgradeInput) (string, error) {
	digest, err := digestOf(input.Upgrade)
	if err != nil {
		return "", err
	}
	verb := "Upgrade "
	if input.Options.Rollback {
		verb = "Roll back "
	}
	run, err := c.Temporal.ExecuteWorkflow(ctx, client.StartWorkflowOptions{
		ID:                                       workflows.UpgradeID(input.Name),
		TaskQueue:                                workflows.TaskQueue,
		WorkflowExecutionErrorWhenAlreadyStarted: true,
		Memo:                                     map[string]any{digestMemo: digest},
		StaticSummary:                            verb + text.Plural(len(input.Clusters), "cluster"),
	}, workflows.UpgradeWorkflow, input)
	if temporal.IsWorkflowExecutionAlreadyStartedError(err) {
		err = ErrRunning
	}
	if err != nil {
		return "", fmt.Errorf("start %s: %w", runs.Title(input.Name, input.Options.Rollback), err)
	}
	return run.GetRunID(), nil
}

// Input returns what a run was started with.
func (c Client) Input(ctx context.Context, run Run) (input workflows.UpgradeInput, err error) {
	id := workflows.UpgradeID(run.Name)
	history := c.Temporal.GetWorkflowHistory(ctx, id, run.ID, false, enumspb.HISTORY_EVENT_FILTER_TYPE_ALL_EVENT)
	if !history.HasNext() {
		return input, fmt.Errorf("upgrade %s has no history", run.Name)
	}
	first, err := history.Next()
	if err == nil {
		err = converter.GetDefaultDataConverter().FromPayloads(first.GetWorkflowExecutionStartedEventAttributes().GetInput(), &input)
	}
	if err != nil {
		return input, fmt.Errorf("read what upgrade %s was started with: %w", run.Name, err)
	}
	return input, nil
}

// Signal sends a person's order to a running upgrade.
func (c Client) Signal(ctx context.Context, name, signal string, order workflows.Order) error {
	order.At = time.Now()
	return c.Temporal.SignalWorkflow(ctx, workflows.UpgradeID(name), "", signal, order)
}

// AnyOrder is the payload of any of a person's signals to an upgrade.
type AnyOrder interface {
	workflows.Order | workflows.NodeOrder | workflows.SetOrder
}

// SignalRun sends an order to one run, and never to a later one.
func SignalRun[O AnyOrder](ctx context.Context, c Client, run Run, signal string, order O) error {
	return c.Temporal.SignalWorkflow(ctx, workflows.UpgradeID(run.Name), run.ID, signal, order)
}

func digestOf(file spec.Upgrade) (string, error) {
	text, err := json.Marshal(file)
	sum := sha256.Sum256(text)
	return hex.EncodeToString(sum[:]), err
}
