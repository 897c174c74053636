// These rules run inside workflows, so a different answer can break a replay. See "Changing a workflow" in docs/crashes.md.

package spec

import (
	"slices"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"
	"k8s.io/apimachinery/pkg/util/sets"
)

// Staging is a file's stage selectors, parsed once for all its clusters.
type Staging []*selector

// StagingOf parses the selectors of AllStages. One that does not parse selects nothing.
//
//workflowcheck:ignore Selectors reach fmt and klog, which have no say in the result.
func StagingOf(file Upgrade) (staging Staging) {
	for _, stage := range file.AllStages() {
		parsed, _ := parseSelector(stage.Selector) // Validate reports it.
		staging = append(staging, parsed)
	}
	return staging
}

// Of is Upgrade.StageOf.
//
//workflowcheck:ignore Every label must pass, so their order has no say in the result.
func (s Staging) Of(cluster Cluster) int {
	return slices.IndexFunc(s, func(stage *selector) bool { return stage != nil && stage.matches(cluster.Labels) })
}

// selector is a label selector that takes no longer to match for listing thousands of
// clusters. The library's goes through every term and every value for each cluster.
type selector struct {
	byKey map[string]*labelRule
	// required counts the keys that must be there.
	required int
}

// labelRule is all that a selector's terms ask of one key.
type labelRule struct {
	required, forbidden bool
	// allowed is nil if no term lists the values that pass.
	allowed, excluded sets.Set[string]
	comparisons       []labels.Requirement
}

func parseSelector(text string) (*selector, error) {
	terms, err := labels.ParseToRequirements(text)
	if err != nil {
		return nil, err
	}
	parsed := &selector{byKey: map[string]*labelRule{}}
	for _, term := range terms {
		rule := parsed.byKey[term.Key()]
		if rule == nil {
			rule = &labelRule{excluded: sets.New[string]()}
			parsed.byKey[term.Key()] = rule
		}
		if needsKey := rule.add(term); needsKey && !rule.required {
			rule.required = true
			parsed.required++
		}
	}
	return parsed, nil
}

func (r *labelRule) add(term labels.Requirement) (needsKey bool) {
	switch term.Operator() {
	case selection.In, selection.Equals, selection.DoubleEquals:
		values := sets.New(term.ValuesUnsorted()...)
		if r.allowed != nil {
			values = values.Intersection(r.allowed)
		}
		r.allowed = values
	case selection.NotIn, selection.NotEquals:
		r.excluded.Insert(term.ValuesUnsorted()...)
		return false
	case selection.DoesNotExist:
		r.forbidden = true
		return false
	default:
		r.comparisons = append(r.comparisons, term)
	}
	return true
}

func (s *selector) matches(set labels.Set) bool {
	present := 0
	for key, value := range set {
		rule := s.byKey[key]
		if rule == nil {
			continue
		}
		fails := func(term labels.Requirement) bool { return !term.Matches(set) }
		if rule.forbidden || rule.excluded.Has(value) || rule.allowed != nil && !rule.allowed.Has(value) || slices.ContainsFunc(rule.comparisons, fails) {
			return false
		}
		if rule.required {
			present++
		}
	}
	return present == s.required
}
