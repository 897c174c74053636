package eks

import (
	"testing"

	astypes "github.com/aws/aws-sdk-go-v2/service/autoscaling/types"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	ekstypes "github.com/aws/aws-sdk-go-v2/service/eks/types"
)

func TestWhatCountsAsDrift(t *testing.T) {
	type data = ec2types.ResponseLaunchTemplateData
	type situation struct {
		*group
		source  *templateVersion
		present *data
	}
	disk := func(device, snapshot string, size int32) blockDevice {
		return blockDevice{DeviceName: &device, Ebs: &ec2types.LaunchTemplateEbsBlockDevice{SnapshotId: &snapshot, VolumeSize: &size}}
	}
	version := func(number int64) templateVersion {
		return templateVersion{id: "lt-1", name: "nodes", number: number, data: &data{
			ImageId: new("ami-1"), InstanceType: "m5.large", UserData: new("join"), SecurityGroupIds: []string{"sg-1", "sg-2"},
			BlockDeviceMappings: []blockDevice{disk("/dev/xvda", "snap-1", 20), disk("/dev/xvdb", "snap-data", 50)},
		}}
	}
	mix := func(s situation, types ...*string) {
		template := &astypes.LaunchTemplate{LaunchTemplateSpecification: s.asg.LaunchTemplate}
		for _, name := range types {
			template.Overrides = append(template.Overrides, astypes.LaunchTemplateOverrides{InstanceType: name})
		}
		s.asg.MixedInstancesPolicy = &astypes.MixedInstancesPolicy{LaunchTemplate: template}
	}
	const otherType, other = "instance type m5.large, not m6i.large", "launch template version 3, not 5, with other "
	for name, c := range map[string]struct {
		change func(situation)
		want   string
	}{
		"a copy": {func(situation) {}, ""},
		"another image, with its root snapshot": {func(s situation) {
			s.present.ImageId, s.present.BlockDeviceMappings[0].Ebs.SnapshotId = new("ami-2"), nil
		}, ""},
		"lists in another order": {func(s situation) {
			devices := s.present.BlockDeviceMappings
			s.present.SecurityGroupIds, devices[0], devices[1] = []string{"sg-2", "sg-1"}, devices[1], devices[0]
		}, ""},
		"tags": {func(s situation) { s.present.TagSpecifications = make([]ec2types.LaunchTemplateTagSpecification, 1) }, ""},
		"type and disk": {func(s situation) {
			s.present.InstanceType, s.present.BlockDeviceMappings[0] = "m6i.large", disk("/dev/xvda", "snap-1", 80)
		}, otherType + "; " + other + "disks"},
		"the rest": {func(s situation) {
			s.present.UserData, s.present.SecurityGroupIds, s.present.KeyName = nil, nil, new("ops")
		}, other + "user data, security groups, settings"},
		"another template":      {func(s situation) { s.source.id, s.source.name, s.present.UserData = "lt-0", "old", nil }, "launch template old, not nodes, with other user data"},
		"deleted":               {func(s situation) { *s.source, s.present.UserData = templateVersion{}, nil }, ""},
		"deleted, another type": {func(s situation) { *s.source, s.present.InstanceType = templateVersion{}, "m6i.large" }, otherType},
		"$Latest trails":        {func(s situation) { s.source.number, s.present.InstanceType = 6, "m6i.large" }, ""},
		"among the overrides":   {func(s situation) { s.present.InstanceType = "c5.large"; mix(s, new("m6i.large"), new("m5.large")) }, ""},
		"not among them":        {func(s situation) { mix(s, new("m6i.large"), new("m7i.large")) }, otherType + " or m7i.large"},
		"picked by attributes":  {func(s situation) { s.present.InstanceType = "c5.large"; mix(s, nil) }, ""},
		"EKS's own user data":   {func(s situation) { s.nodegroup, s.present.UserData = &ekstypes.Nodegroup{}, new("labels") }, ""},
		"a node group's disks":  {func(s situation) { s.nodegroup, s.present.BlockDeviceMappings = &ekstypes.Nodegroup{}, nil }, other + "disks"},
	} {
		g := &group{asg: &astypes.AutoScalingGroup{LaunchTemplate: &astypes.LaunchTemplateSpecification{Version: new(versionLatest)}}}
		source, present := version(3), version(5)
		c.change(situation{g, &source, present.data})
		if got := g.drift(astypes.Instance{InstanceType: new("m5.large")}, source, launch{template: present}); got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}
