package eks

import (
	"context"
	"maps"
	"slices"

	"github.com/aws/aws-sdk-go-v2/service/autoscaling"
	astypes "github.com/aws/aws-sdk-go-v2/service/autoscaling/types"
	awseks "github.com/aws/aws-sdk-go-v2/service/eks"
)

// saveRecord writes, in one call, the tags in which g.record differs from what was read or last written.
func (p *provider) saveRecord(ctx context.Context, g *group) error {
	changed := g.encode()
	present := g.tags()
	maps.DeleteFunc(changed, func(key, value string) bool {
		old, found := g.written[key]
		if !found {
			old, found = present[key]
		}
		return found && old == value
	})
	if len(changed) == 0 {
		return nil
	}
	if err := p.tag(ctx, g, changed); err != nil {
		return err
	}
	maps.Copy(g.written, changed)
	return nil
}

func (p *provider) tag(ctx context.Context, g *group, tags map[string]string) error {
	if g.managed() {
		_, err := p.eks.TagResource(ctx, &awseks.TagResourceInput{ResourceArn: g.nodegroup.NodegroupArn, Tags: tags})
		return classify(err, "tag node group %s", g.name)
	}
	return p.tagASG(ctx, g, unpropagated(g.name, tags)...)
}

func (p *provider) eraseTags(ctx context.Context, g *group, keys ...string) error {
	keys = among(keys, slices.Collect(maps.Keys(g.tags())))
	if len(keys) == 0 {
		return nil
	}
	return p.untag(ctx, g, keys...)
}

func (p *provider) untag(ctx context.Context, g *group, keys ...string) error {
	if g.managed() {
		_, err := p.eks.UntagResource(ctx, &awseks.UntagResourceInput{ResourceArn: g.nodegroup.NodegroupArn, TagKeys: keys})
		return classify(err, "untag node group %s", g.name)
	}
	return p.untagASG(ctx, g, keys...)
}

func (p *provider) tagASG(ctx context.Context, g *group, tags ...astypes.Tag) error {
	_, err := p.autoscaling.CreateOrUpdateTags(ctx, &autoscaling.CreateOrUpdateTagsInput{Tags: tags})
	return classify(err, "tag group %s", g.name)
}

func (p *provider) untagASG(ctx context.Context, g *group, keys ...string) error {
	var tags []astypes.Tag
	for _, key := range keys {
		tags = append(tags, asgTag(*g.asg.AutoScalingGroupName, key, nil, nil))
	}
	_, err := p.autoscaling.DeleteTags(ctx, &autoscaling.DeleteTagsInput{Tags: tags})
	return classify(err, "untag group %s", g.name)
}

func asgTag(asgName, key string, value *string, propagate *bool) astypes.Tag {
	return astypes.Tag{ResourceId: &asgName, ResourceType: new("auto-scaling-group"), Key: &key, Value: value, PropagateAtLaunch: propagate}
}

// unpropagated makes tags that stay off the group's instances.
func unpropagated(asgName string, tags map[string]string) []astypes.Tag {
	var list []astypes.Tag
	for _, key := range slices.Sorted(maps.Keys(tags)) {
		list = append(list, asgTag(asgName, key, new(tags[key]), new(false)))
	}
	return list
}

func among(names, set []string) []string {
	return slices.DeleteFunc(slices.Clone(names), func(name string) bool { return !slices.Contains(set, name) })
}

func except(names, set []string) []string {
	return slices.DeleteFunc(slices.Clone(names), func(name string) bool { return slices.Contains(set, name) })
}
