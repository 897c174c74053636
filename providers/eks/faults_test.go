package eks

import (
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/autoscaling"
	astypes "github.com/aws/aws-sdk-go-v2/service/autoscaling/types"
	awseks "github.com/aws/aws-sdk-go-v2/service/eks"
	ekstypes "github.com/aws/aws-sdk-go-v2/service/eks/types"

	"github.com/poolroll/poolroll/internal/rules/nodepool"
	"github.com/poolroll/poolroll/internal/rules/spec"
	"github.com/poolroll/poolroll/providers"
)

// The quota has room for some of the machines.
func testPartialLaunch(d driver) {
	const name = "tight"
	before, start := d.view(name), d.group(name)
	d.do(func() (providers.Operation, error) {
		return d.p.Fence(d.Context(), name, providers.FenceRequest{Fence: nodepool.Fence{State: nodepool.Fenced}, Ceiling: 20})
	})
	d.do(d.resize(name, 20))
	d.eventually("the quota's machines and the failure", func() bool {
		g := d.group(name)
		return len(g.Machines) == 5 && strings.Contains(g.LaunchFailure.Message, "VcpuLimitExceeded") && strings.Contains(g.LaunchFailure.Message, "Service Quotas")
	})
	launched := idsOf(d.raw(name).staying())
	d.do(d.resize(name, len(launched)))
	d.do(func() (providers.Operation, error) { return d.p.Remove(d.Context(), name, launched) })
	d.do(d.fence(name, nodepool.Unfenced, true))
	d.expect(name, before, start.Release)
}

// CreateNodegroup itself is allowed.
func testDenied(d driver) {
	const name = "spare-denied"
	target := d.resolve(name, toControlPlane)
	d.do(d.fence(name, nodepool.Fenced, false))
	err := d.attempt(func() (providers.Operation, error) { return d.p.Clone(d.Context(), name, target) })
	if providers.KindOf(err) != providers.Denied || !strings.Contains(err.Error(), "(allow iam:GetRole)") {
		d.Errorf("got %v", err)
	}
}

// The refresh waits for its process, and then for a machine that its zone cannot give.
func testInstanceRefresh(d driver) {
	const name = "refreshing"
	must(d, func() (*autoscaling.StartInstanceRefreshOutput, error) {
		out, err := d.p.autoscaling.StartInstanceRefresh(d.Context(), &autoscaling.StartInstanceRefreshInput{AutoScalingGroupName: new(name)})
		if hasCode(err, "InstanceRefreshInProgress") { // a reply was lost
			return out, nil
		}
		return out, classify(err, "start a refresh")
	})
	expectFindings(d.T, name, d.review(name, spec.Reimage), "blocker auto-upgrade: instance refresh")
	d.eventually("the fence's objection", func() bool {
		_, err := d.fence(name, nodepool.Fenced, false)()
		if err == nil {
			d.Fatal("a group was fenced during a refresh")
		}
		return providers.KindOf(err) == providers.Busy && strings.Contains(err.Error(), "is Pending")
	})
	must(d, func() (bool, error) { return true, d.p.resume(d.Context(), d.raw(name), "InstanceRefresh") })
	d.eventually("a busy group", func() bool { return strings.Contains(d.group(name).Busy, "is InProgress") })
}

func testRetention(d driver) {
	const name = "retaining"
	onAbandon := func(action astypes.RetentionAction) {
		must(d, func() (bool, error) {
			_, err := d.p.autoscaling.UpdateAutoScalingGroup(d.Context(), &autoscaling.UpdateAutoScalingGroupInput{
				AutoScalingGroupName:    new(name),
				InstanceLifecyclePolicy: &astypes.InstanceLifecyclePolicy{RetentionTriggers: &astypes.RetentionTriggers{TerminateHookAbandon: action}},
			})
			return true, classify(err, "set the policy")
		})
	}
	id := d.group(name).Machines[0].ID
	remove := func() (providers.Operation, error) { return d.p.Remove(d.Context(), name, []string{id}) }

	onAbandon(astypes.RetentionActionRetain)
	d.refused(d.fence(name, nodepool.Fenced, false), "set TerminateHookAbandon to terminate")
	onAbandon(astypes.RetentionActionTerminate)
	d.do(d.fence(name, nodepool.Fenced, false))
	onAbandon(astypes.RetentionActionRetain)
	d.refused(remove, "set TerminateHookAbandon to terminate")

	// Somebody else terminates the machine, and its hook times out.
	must(d, func() (bool, error) {
		_, err := d.p.autoscaling.PutLifecycleHook(d.Context(), &autoscaling.PutLifecycleHookInput{
			AutoScalingGroupName: new(name), LifecycleHookName: new("flush"), LifecycleTransition: new("autoscaling:EC2_INSTANCE_TERMINATING"),
			DefaultResult: new("ABANDON"), HeartbeatTimeout: new(int32(30)),
		})
		return true, classify(err, "add a hook")
	})
	must(d, func() (bool, error) {
		if !slices.Contains(idsOf(d.raw(name).staying()), id) { // a reply was lost
			return true, nil
		}
		_, err := d.p.autoscaling.TerminateInstanceInAutoScalingGroup(d.Context(), &autoscaling.TerminateInstanceInAutoScalingGroupInput{
			InstanceId: &id, ShouldDecrementDesiredCapacity: new(true),
		}, neverResent)
		return true, classify(err, "terminate a machine")
	})
	d.eventually("a retained machine", func() bool {
		return slices.ContainsFunc(d.raw(name).instances(), func(i astypes.Instance) bool {
			return i.LifecycleState == astypes.LifecycleStateTerminatingRetained
		})
	})
	d.do(remove)
	onAbandon(astypes.RetentionActionTerminate)
	d.do(remove)
	d.do(d.fence(name, nodepool.Unfenced, false))
	d.refused(d.fence(name, nodepool.Fenced, false), "instance "+id+" is retained")
}

func testOwnersEdits(d driver) {
	edits := map[string]func() error{
		"edited": func() error {
			_, err := d.p.eks.UpdateNodegroupConfig(d.Context(), &awseks.UpdateNodegroupConfigInput{
				ClusterName: &d.p.cluster, NodegroupName: new("edited"),
				Labels: &ekstypes.UpdateLabelsPayload{AddOrUpdateLabels: map[string]string{"tier": "web"}},
			})
			return classify(err, "add a label")
		},
		"own-edited": func() error {
			return d.p.tagASG(d.Context(), d.raw("own-edited"), asgTag("own-edited", "team", new("a"), new(true)))
		},
	}
	for name, edit := range edits {
		before := d.group(name).Settings
		must(d, func() (bool, error) { return true, edit() })
		d.eventually("the edit of "+name, func() bool { return !maps.Equal(before, d.group(name).Settings) })
	}
}

// The owner's edit comes after the fence has read the group, and before it sets the limits.
func testLimitsEditedInAFence(d driver, name string) {
	read, edited := d.raw(name), limits{0, 30}
	d.do(func() (providers.Operation, error) {
		g, err := d.p.readIdle(d.Context(), name)
		if err != nil {
			return providers.NoOperation, err
		}
		return d.p.setLimits(d.Context(), g, edited)
	})
	d.eventually("the cloud's answer to the fence", func() bool {
		stale := *read
		_, err := d.p.holdOrPark(d.Context(), &stale, providers.FenceRequest{Fence: nodepool.Fence{State: nodepool.Fenced}, Ceiling: 4})
		return err == nil || providers.KindOf(err) == providers.Busy
	})
	d.do(d.fence(name, nodepool.Fenced, false))
	d.do(d.fence(name, nodepool.Unfenced, false))
	if got := d.raw(name).limits(); got != edited {
		d.Errorf("the group ends with the limits %v, where its owner's are %v", got, edited)
	}
}

// expectPolicyCovers checks the published policy against what the emulator was asked for.
func expectPolicyCovers(t *testing.T, sandboxDir string) {
	t.Helper()
	allowed := append(publishedActions(t, "eks.json"), "autoscaling:StartInstanceRefresh") // the test's own call
	ledger, err := os.ReadFile(filepath.Join(sandboxDir, "logs", "eks.permissions"))
	asked := strings.Fields(string(ledger))
	if err != nil || !slices.Contains(asked, "iam:PassRole") {
		t.Fatalf("the emulator was asked for %v: %v", asked, err)
	}
	if missing := except(asked, allowed); len(missing) > 0 {
		t.Errorf("the policy lacks %v", missing)
	}
}
