package eks

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	astypes "github.com/aws/aws-sdk-go-v2/service/autoscaling/types"

	"github.com/poolroll/poolroll/internal/probe"
	"github.com/poolroll/poolroll/internal/rules/nodepool"
	"github.com/poolroll/poolroll/providers"
	"github.com/poolroll/poolroll/providers/internal/lineage"
	"github.com/poolroll/poolroll/providers/internal/owner"
)

// The tags that poolroll writes: on a managed node group itself, so that a
// clone is born with them, and otherwise on the Auto Scaling group.
const (
	tagFence        = providers.TagPrefix + "fence"
	tagOwner        = providers.TagPrefix + "owner"
	tagAutoscaler   = providers.TagPrefix + "owner-autoscaler"
	tagTemplate     = providers.TagPrefix + "owner-template"
	tagCopying      = providers.TagPrefix + "copying"
	tagUpdateConfig = providers.TagPrefix + "owner-update"
	tagAgain        = providers.TagPrefix + "update-again"

	// discoveryTag is how the cluster autoscaler finds an Auto Scaling group.
	discoveryTag = "k8s.io/cluster-autoscaler/enabled"
)

var (
	// recordTags hold a record.
	recordTags = []string{tagFence, tagOwner, tagAutoscaler, tagTemplate, tagCopying, tagUpdateConfig, tagAgain}
	// fenceTags are those that go when a group is freed.
	fenceTags = slices.Concat(recordTags, []string{lineage.TagGroup})
)

// The values use only characters that EKS allows in a tag.
const (
	fenceFormat        = "state=%s size=%d"
	ownerFormat        = "min=%d max=%d suspended=%s propagate=%t"
	templateFormat     = "version=%s number=%d"
	imposedField       = " limits="
	addedField         = " added="
	updateConfigFormat = "count=%d percent=%d strategy=%s"
	noProcesses        = "none"
)

// record is what poolroll's tags say.
type record struct {
	lineage lineage.Lineage
	fence   nodepool.Fence
	// recorded is nil unless the group is held or parked.
	recorded *ownerSettings
	// imposed are the limits that poolroll may have left on it. They are one, once it is wholly held or parked.
	imposed owner.Imposed
	// template is the owner's choice of version, once poolroll has moved the group off it.
	template templateChoice
	// added is the version that the roll gave that template, which nothing else tells from an owner's.
	added int64
	// copying names the original of a clone that still lacks its attachments.
	copying string
	// ownersUpdateConfig is nil unless the group is delegated.
	ownersUpdateConfig *updateConfig
	// again is set while a delegated group is owed an update to the release that it has.
	again bool
	// scratch names the group that the doctor copied, on that copy and its clones.
	scratch string
	// signature is the value of lineage.TagGroup, if the record has one.
	signature string
	// copied is set if the tags hold another group's record, which is then left unread.
	copied bool
}

type limits struct{ min, max int }

// ownerSettings are the settings that a fence overrides.
type ownerSettings struct {
	limits
	// suspended are those of touchedProcesses that the owner had suspended.
	suspended []string
	// discovery is the value of discoveryTag, or nil without that tag.
	discovery *string
	propagate bool
}

// templateChoice is a launch template version as written, and the number that it meant.
type templateChoice struct {
	version string
	number  int64
}

func parseRecord(name string, naming lineage.Naming, tags map[string]string) (record, error) {
	r := record{lineage: naming.Of(name, tags), scratch: naming.ScratchSource(name, tags)}
	var damage error
	has := func(key string) bool {
		_, found := tags[key]
		return found
	}
	scan := func(key, format string, into ...any) {
		if _, err := fmt.Sscanf(tags[key], format, into...); err != nil && has(key) {
			damage = refuse("group %s has the tag %s=%q, which poolroll did not write; restore or remove it", name, key, tags[key])
		}
	}
	scan(lineage.TagGeneration, "%d", new(int))
	recorded := slices.ContainsFunc(recordTags, func(key string) bool { return tags[key] != "" })
	if damage == nil && recorded && naming.RecordIsCopied(name, tags) {
		r.copied = true
		return r, nil
	}
	r.signature = tags[lineage.TagGroup]
	r.again = tags[tagAgain] != ""
	if r.lineage.Generation > 0 {
		r.copying = tags[tagCopying]
	}
	scan(tagFence, fenceFormat, &r.fence.State, &r.fence.Size)
	_, imposed, _ := strings.Cut(tags[tagFence], imposedField)
	r.imposed = owner.ParseImposed(imposed)
	if has(tagTemplate) {
		scan(tagTemplate, templateFormat, &r.template.version, &r.template.number)
		if alias := "$" + r.template.version; alias == versionLatest || alias == versionDefault {
			r.template.version = alias
		}
		if strings.Contains(tags[tagTemplate], addedField) {
			scan(tagTemplate, templateFormat+addedField+"%d", new(string), new(int64), &r.added)
		}
	}
	if has(tagOwner) {
		var owners ownerSettings
		var suspended string
		scan(tagOwner, ownerFormat, &owners.min, &owners.max, &suspended, &owners.propagate)
		if suspended != noProcesses {
			owners.suspended = strings.Split(suspended, "+")
		}
		if value, found := tags[tagAutoscaler]; found {
			owners.discovery = &value
		}
		r.recorded = &owners
	}
	if has(tagUpdateConfig) {
		var owners updateConfig
		scan(tagUpdateConfig, updateConfigFormat, &owners.count, &owners.percent, &owners.strategy)
		r.ownersUpdateConfig = &owners
	}
	heldOrParked := r.recorded != nil && (r.fence.State == nodepool.Fenced || r.fence.State == nodepool.Parked)
	delegated := r.ownersUpdateConfig != nil && r.fence.State == nodepool.Delegated
	if damage == nil && has(tagFence) && !heldOrParked && !delegated {
		damage = refuse(
			"the tag %s of group %s does not fit its other %s tags; check the group's size limits and update settings, then remove it and %s*",
			tagFence, name, providers.TagPrefix, tagOwner)
	}
	if damage != nil {
		return record{lineage: r.lineage, scratch: r.scratch}, damage
	}
	return r, nil
}

// encode returns the tags that parseRecord reads r from.
func (r record) encode() map[string]string {
	tags := r.lineage.Tags()
	if r.fence.State != nodepool.Unfenced {
		tags[tagFence] = fmt.Sprintf(fenceFormat, r.fence.State, r.fence.Size)
		if r.imposed != nil {
			tags[tagFence] += imposedField + r.imposed.String()
		}
	}
	if owners := r.recorded; owners != nil {
		tags[tagOwner] = fmt.Sprintf(ownerFormat, owners.min, owners.max, cmp.Or(strings.Join(owners.suspended, "+"), noProcesses), owners.propagate)
		if owners.discovery != nil {
			tags[tagAutoscaler] = *owners.discovery
		}
	}
	if r.template.number != 0 {
		tags[tagTemplate] = fmt.Sprintf(templateFormat, strings.TrimPrefix(r.template.version, "$"), r.template.number)
		if r.added != 0 {
			tags[tagTemplate] += addedField + versionText(r.added)
		}
	}
	if r.copying != "" {
		tags[tagCopying] = r.copying
	}
	if owners := r.ownersUpdateConfig; owners != nil {
		tags[tagUpdateConfig] = fmt.Sprintf(updateConfigFormat, owners.count, owners.percent, owners.strategy)
	}
	if r.again {
		tags[tagAgain] = "true"
	}
	if r.signature != "" {
		tags[lineage.TagGroup] = r.signature
	}
	if r.scratch != "" {
		tags[probe.ScratchTag] = r.scratch
	}
	return tags
}

// fenceState takes a group that has lost its state's tag for parked, since its owner's settings are yet to be restored.
func (r record) fenceState() nodepool.FenceState {
	if r.recorded != nil && r.fence.State == nodepool.Unfenced {
		return nodepool.Parked
	}
	return r.fence.State
}

// sign ties a new record to the group's name.
func (g *group) sign() {
	g.signature = g.naming().Signature(g.name, g.tags(), len(g.tags())+len(fenceTags) <= tagsPerResource)
}

// owner returns the owner's settings: as recorded, or else as they are.
func (g *group) owner() ownerSettings {
	if g.recorded != nil {
		return *g.recorded
	}
	return g.liveSettings()
}

func (g *group) liveSettings() ownerSettings {
	live := ownerSettings{limits: g.limits(), suspended: among(g.suspended(), touchedProcesses)}
	if tag := g.discovery(); tag != nil {
		live.discovery = new(aws.ToString(tag.Value))
		live.propagate = aws.ToBool(tag.PropagateAtLaunch)
	}
	return live
}

func (g *group) discovery() *astypes.TagDescription {
	if g.asg != nil {
		for _, tag := range g.asg.Tags {
			if aws.ToString(tag.Key) == discoveryTag {
				return &tag
			}
		}
	}
	return nil
}
