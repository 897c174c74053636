package control

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"

	"go.temporal.io/sdk/client"

	"github.com/poolroll/poolroll/internal/memos"
	"github.com/poolroll/poolroll/internal/rules/hpa"
	"github.com/poolroll/poolroll/workflows"
)

// ErrNoHPA means that no federated HPA has this name.
var ErrNoHPA = errors.New("no such federated HPA")

// HPA is a federated HPA's status.
type HPA struct {
	hpa.Status
	// Ended is set once its workflow has.
	Ended   bool
	answers []workflows.HPAAnswer
}

// Answer returns what came of a request, once anything has.
func (h HPA) Answer(request string) (refusal string, answered bool) {
	for _, answer := range h.answers {
		if answer.ID == request {
			return answer.Refusal, true
		}
	}
	return "", false
}

// ApplyHPA asks for a federated HPA, and returns the request's ID.
func (c Client) ApplyHPA(ctx context.Context, hpa hpa.FederatedHPA) (string, error) {
	request := workflows.HPARequest{ID: rand.Text(), Apply: &hpa}
	id := workflows.FederatedHPAID(hpa.Name())
	options := client.StartWorkflowOptions{TaskQueue: workflows.TaskQueue, StaticSummary: "Share one replica budget among clusters"}
	_, err := c.Temporal.SignalWithStartWorkflow(ctx, id, workflows.SignalHPA, request, options, workflows.FederatedHPAWorkflow)
	return request.ID, err
}

// DeleteHPA asks for a federated HPA's end.
func (c Client) DeleteHPA(ctx context.Context, name string, orphan bool) error {
	if _, err := c.OpenHPA(ctx, name); err != nil {
		return err
	}
	request := workflows.HPARequest{ID: rand.Text(), Orphan: orphan}
	return c.Temporal.SignalWorkflow(ctx, workflows.FederatedHPAID(name), "", workflows.SignalHPA, request)
}

// HPA reads the federated HPA NAMESPACE/NAME.
func (c Client) HPA(ctx context.Context, name string) (HPA, error) {
	run, err := memos.Describe(ctx, c.Temporal, workflows.FederatedHPAID(name), "")
	if err != nil {
		return HPA{}, err
	}
	if !run.Exists() {
		return HPA{}, noHPA(name)
	}
	federated := HPA{Status: hpa.Status{Name: name, Clusters: []hpa.ClusterStatus{}}, Ended: !run.Open()}
	if err := memos.Read(run, memos.Status, &federated.Status); err != nil {
		return federated, err
	}
	err = memos.Read(run, memos.Answers, &federated.answers)
	return federated, err
}

// OpenHPA is HPA, but knows none that has ended.
func (c Client) OpenHPA(ctx context.Context, name string) (hpa.Status, error) {
	federated, err := c.HPA(ctx, name)
	if err == nil && federated.Ended {
		err = noHPA(name)
	}
	return federated.Status, err
}

// HPAs returns every federated HPA's status, by name.
func (c Client) HPAs(ctx context.Context) ([]hpa.Status, error) {
	names, err := c.openNames(ctx, workflows.FederatedHPAWorkflow, workflows.FederatedHPAID(""))
	statuses := []hpa.Status{}
	for _, name := range names {
		federated, err := c.HPA(ctx, name)
		if err != nil {
			return nil, err
		}
		if !federated.Ended {
			statuses = append(statuses, federated.Status)
		}
	}
	return statuses, err
}

// openNames is listNames for the open workflows of a type. One that has just ended may be among them.
func (c Client) openNames(ctx context.Context, workflow, prefix string) ([]string, error) {
	// A run that has continued as new may be listed before its successor is.
	query := fmt.Sprintf("WorkflowType = %q AND ExecutionStatus IN ('Running', 'ContinuedAsNew')", workflow)
	return c.listNames(ctx, query, prefix)
}

func noHPA(name string) error {
	return fmt.Errorf("%w: %.80q; write NAMESPACE/NAME, as poolroll hpa status lists them", ErrNoHPA, name)
}
