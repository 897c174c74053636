package e2e

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/autoscaling"
	astypes "github.com/aws/aws-sdk-go-v2/service/autoscaling/types"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	corev1 "k8s.io/api/core/v1"

	"github.com/poolroll/poolroll/fleet"
	"github.com/poolroll/poolroll/internal/testkit/audit"
	"github.com/poolroll/poolroll/internal/testkit/sandboxtest"
)

// addTemplateVersion adds a second version to a group's template, as its owner would, and returns the group's name for the template.
func (a awsAccount) addTemplateVersion(group string, change ec2types.RequestLaunchTemplateData) *astypes.LaunchTemplateSpecification {
	a.t.Helper()
	template := a.group(group).LaunchTemplate
	_, err := ec2.NewFromConfig(a.settings).CreateLaunchTemplateVersion(a.t.Context(), &ec2.CreateLaunchTemplateVersionInput{
		LaunchTemplateId: template.LaunchTemplateId, SourceVersion: new("1"), LaunchTemplateData: &change,
	})
	check(a.t, err)
	return &astypes.LaunchTemplateSpecification{LaunchTemplateId: template.LaunchTemplateId, Version: new("2")}
}

func (a awsAccount) group(name string) astypes.AutoScalingGroup {
	a.t.Helper()
	groups := a.read().Groups
	return groups[slices.IndexFunc(groups, func(g astypes.AutoScalingGroup) bool { return *g.AutoScalingGroupName == name })]
}

func (a awsAccount) updateGroup(update autoscaling.UpdateAutoScalingGroupInput) {
	a.t.Helper()
	_, err := autoscaling.NewFromConfig(a.settings).UpdateAutoScalingGroup(a.t.Context(), &update)
	check(a.t, err)
}

func TestDriftIsToldOfAndReplacedOnlyOnTheKey(t *testing.T) {
	t.Parallel()
	cluster := sandboxtest.Cluster{Name: "east", Cloud: "eks", Timings: quick}
	for name, block := range map[string]string{
		"latest": `{"templateVersion": "$Latest"}`, "default": `{"templateVersion": "$Default"}`, "numbered": `{}`, "mixed": `{"mixed": true}`,
		"copied": `{"templateVersion": "$Latest"}`, "pinned": `{}`,
	} {
		cluster.Pools = append(cluster.Pools, sandboxtest.Pool{Name: name, Nodes: 1, Zones: 1, CPU: 4, SelfManaged: true, EKS: json.RawMessage(block)})
	}
	w := newWorld(t, cluster)
	w.serve()
	account := awsAccountOf(w)
	larger := ec2types.RequestLaunchTemplateData{InstanceType: "m5.2xlarge", BlockDeviceMappings: []ec2types.LaunchTemplateBlockDeviceMappingRequest{
		{DeviceName: new("/dev/xvda"), Ebs: &ec2types.LaunchTemplateEbsBlockDeviceRequest{VolumeSize: new(int32(200))}},
	}}
	account.addTemplateVersion("latest", larger)
	_, err := ec2.NewFromConfig(account.settings).ModifyLaunchTemplate(t.Context(), &ec2.ModifyLaunchTemplateInput{
		LaunchTemplateId: account.addTemplateVersion("default", larger).LaunchTemplateId, DefaultVersion: new("2"),
	})
	check(t, err)
	account.updateGroup(autoscaling.UpdateAutoScalingGroupInput{AutoScalingGroupName: new("numbered"), LaunchTemplate: account.addTemplateVersion("numbered", larger)})
	policy := account.group("mixed").MixedInstancesPolicy
	policy.LaunchTemplate.LaunchTemplateSpecification.LaunchTemplateName = nil
	policy.LaunchTemplate.Overrides = []astypes.LaunchTemplateOverrides{{InstanceType: new("m5.2xlarge")}}
	account.updateGroup(autoscaling.UpdateAutoScalingGroupInput{AutoScalingGroupName: new("mixed"), MixedInstancesPolicy: policy})
	// Neither of these changes what its group launches.
	account.addTemplateVersion("copied", ec2types.RequestLaunchTemplateData{InstanceType: "m5.xlarge"})
	account.addTemplateVersion("pinned", larger)
	drifted := []string{"default", "latest", "mixed", "numbered"}

	file := func(version string, replace bool) string {
		return w.file(func(file *fleet.Upgrade) { file.Target, file.ReplaceDrifted = fleet.Target{Version: version}, &replace })
	}
	warnedOf := func(path string) (pools []string) {
		for _, finding := range decoded[fleet.Plan](t, w.run("plan", "-f", path, "-o", "json").expect(0).stdout).Findings {
			if finding.Code == "node-drifted" {
				pools = append(pools, finding.Pool)
			}
		}
		return slices.Sorted(slices.Values(pools))
	}
	before, witness := w.Show().Pools("east"), w.audit("east")
	unasked := file(oldVersion, false)
	if got := warnedOf(unasked); !slices.Equal(got, drifted) {
		t.Errorf("the plan warns of %v, want %v", got, drifted)
	}
	w.run("plan", "-f", unasked, "--pool", "latest").expect(0, "instance type m5.xlarge, not m5.2xlarge; launch template version 1, not 2, with other disks")
	w.run("upgrade", "-f", unasked).expect(0, "node-drifted")
	w.expectUnmoved("east", witness.conclude(audit.Expect{Size: len(before), Version: oldVersion}))

	witness = w.audit("east")
	asked := file(oldVersion, true)
	w.run("plan", "-f", asked, "--pool", "mixed").expect(0, "because of drift (instance type m5.xlarge, not m5.2xlarge)")
	w.run("upgrade", "-f", asked).expect(0, "nodes-renewed")
	witness.verify(audit.Expect{Size: len(before), MaxSurge: len(drifted), Version: oldVersion})
	for pool, after := range w.Show().Pools("east") {
		kept := before[pool]
		if slices.Contains(drifted, pool) {
			kept = nil
		}
		expectRenewed(t, pool, before[pool], after, kept)
	}
	small := slices.DeleteFunc(w.nodes("east"), func(node corev1.Node) bool {
		return strings.HasSuffix(node.Labels[corev1.LabelInstanceTypeStable], ".2xlarge")
	})
	if got := warnedOf(unasked); len(got) > 0 || len(small) != len(before)-len(drifted) {
		t.Errorf("after the roll the plan warns of %v, and %d nodes have the old type", got, len(small))
	}

	// The versions that a roll adds for an image make none of its new machines drift.
	w.run("upgrade", "-f", file(newVersion, true), "--pool", "latest", "--pool", "default").expect(0)
	if got := warnedOf(file(newVersion, false)); len(got) > 0 {
		t.Errorf("after an upgrade the plan warns of %v", got)
	}
}
