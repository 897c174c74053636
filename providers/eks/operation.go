package eks

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	astypes "github.com/aws/aws-sdk-go-v2/service/autoscaling/types"
	awseks "github.com/aws/aws-sdk-go-v2/service/eks"
	ekstypes "github.com/aws/aws-sdk-go-v2/service/eks/types"

	"github.com/poolroll/poolroll/providers"
	"github.com/poolroll/poolroll/providers/internal/cloudtext"
)

type operationKind string

const (
	creating operationKind = "create"
	updating operationKind = "update"
	deleting operationKind = "delete"
	// releasing ends once a group has no instance that is detaching, and admitting once it has none that is pending.
	releasing operationKind = "detach"
	admitting operationKind = "attach"

	upgradingPlane     operationKind = "upgrade"
	updatingAddOn      operationKind = "add-on"
	refreshingInsights operationKind = "insights"
)

// newOperation puts the group's name last, since it may hold a slash. Only updates have an id.
func newOperation(kind operationKind, id, name string) providers.Operation {
	return providers.Operation(string(kind) + "/" + id + "/" + name)
}

func (p *provider) Poll(ctx context.Context, operation providers.Operation) (bool, error) {
	if operation == providers.NoOperation {
		return true, nil
	}
	if parts := strings.SplitN(string(operation), "/", 3); len(parts) == 3 {
		kind := operationKind(parts[0])
		switch kind {
		case updating:
			return p.pollUpdate(ctx, parts[2], parts[1])
		case upgradingPlane, updatingAddOn:
			return p.pollPlaneUpdate(ctx, parts[2], parts[1])
		case refreshingInsights:
			return p.pollRefresh(ctx)
		case creating, deleting:
			return p.pollGroup(ctx, parts[2], kind)
		case releasing:
			return p.pollInstances(ctx, parts[2], detaching)
		case admitting:
			return p.pollInstances(ctx, parts[2], pending)
		}
	}
	return true, refuse("%q is not an operation of EKS", operation)
}

func (p *provider) pollGroup(ctx context.Context, name string, kind operationKind) (bool, error) {
	g, err := p.read(ctx, name)
	switch {
	case providers.KindOf(err) == providers.Gone:
		// After a creation, the caller's next Clone finds out whether the group is late or lost.
		return true, nil
	case err != nil:
		return false, err
	case g.broken():
		return true, g.failure()
	}
	return kind == creating && g.busy() == "", nil
}

func (p *provider) pollUpdate(ctx context.Context, name, id string) (bool, error) {
	update, err := p.describeUpdate(ctx, name, id)
	if err != nil {
		return providers.KindOf(err) == providers.Gone, err
	}
	switch update.Status {
	case ekstypes.UpdateStatusSuccessful:
		return true, nil
	case ekstypes.UpdateStatusFailed, ekstypes.UpdateStatusCancelled:
		causes := causesOf(update)
		if slices.ContainsFunc(causes, func(c cause) bool { return c.code == string(ekstypes.ErrorCodeNodeCreationFailure) }) {
			launch, err := p.failedLaunchSince(ctx, name, aws.ToTime(update.CreatedAt))
			if err != nil {
				return false, err
			}
			causes = append(causes, launch...)
		}
		return true, operationFailure(fmt.Sprintf("update %s of node group %s ended as %s", id, name, update.Status), causes)
	}
	return false, nil
}

// failedLaunchSince finds what EKS leaves out when it says that new nodes did not join.
func (p *provider) failedLaunchSince(ctx context.Context, name string, since time.Time) ([]cause, error) {
	g, err := p.read(ctx, name)
	if err != nil || g.asg == nil {
		return nil, err
	}
	history, err := p.activities(ctx, g)
	for _, activity := range history {
		if isLaunch(activity) && activity.StatusCode == astypes.ScalingActivityStatusCodeFailed && !aws.ToTime(activity.StartTime).Before(since) {
			return []cause{{string(ekstypes.NodegroupIssueCodeAsgInstanceLaunchFailures), aws.ToString(activity.StatusMessage)}}, nil
		}
	}
	return nil, err
}

func (p *provider) describeUpdate(ctx context.Context, name, id string) (*ekstypes.Update, error) {
	out, err := p.eks.DescribeUpdate(ctx, &awseks.DescribeUpdateInput{Name: &p.cluster, NodegroupName: &name, UpdateId: &id})
	if err != nil {
		return nil, classify(err, "read update %s of node group %s", id, name)
	}
	return out.Update, nil
}

// failure explains a broken or degraded node group.
func (g *group) failure() error {
	var causes []cause
	for _, issue := range g.issues() {
		causes = append(causes, cause{string(issue.Code), aws.ToString(issue.Message)})
	}
	return operationFailure(fmt.Sprintf("node group %s is %s", g.name, g.nodegroup.Status), causes)
}

type cause struct{ code, message string }

func causesOf(update *ekstypes.Update) (causes []cause) {
	for _, detail := range update.Errors {
		causes = append(causes, cause{string(detail.ErrorCode), aws.ToString(detail.ErrorMessage)})
	}
	return causes
}

func operationFailure(what string, causes []cause) error {
	kind := providers.Refused
	for _, c := range causes {
		what += "; " + c.code + ": " + cloudtext.OneLine(c.message)
		remedy := shortageRemedy(c.code + " " + c.message)
		switch {
		case remedy != "":
			kind = providers.NoCapacity
			what += " (" + remedy + ")"
		case slices.Contains(launchIssues, c.code):
			kind = providers.NoCapacity
		case c.code == string(ekstypes.ErrorCodePodEvictionFailure):
			what += " (look for a disruption budget that allows no eviction, or use strategy reimage, which names it and can wait longer)"
		case slices.Contains(permissionCodes, c.code):
			kind = providers.Denied
		}
	}
	return providers.Errorf(kind, "%s", what)
}
