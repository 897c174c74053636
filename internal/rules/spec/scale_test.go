package spec_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/labels"
	"pgregory.net/rapid"

	"github.com/poolroll/poolroll/internal/rules/spec"
)

func TestStagesSelectAsKubernetesDoes(t *testing.T) {
	terms := rapid.SampledFrom([]string{
		"a", "!a", "a=1", "a==2", "a=", "a!=1", "a!=", "a in (1,2)", "a in (2,x)", "a in ()", "a notin (2,x)", "a>1", "a<2",
		"b", "!b", "b=1", "b!=x", "b notin (1)", "not a selector",
	})
	sets := rapid.MapOf(rapid.SampledFrom([]string{"a", "b", "c"}), rapid.SampledFrom([]string{"", "1", "2", "x"}))
	rapid.Check(t, func(t *rapid.T) {
		var file spec.Upgrade
		for _, some := range rapid.SliceOfN(rapid.SliceOfN(terms, 0, 4), 1, 4).Draw(t, "stages") {
			file.Stages = append(file.Stages, spec.Stage{Selector: strings.Join(some, ",")})
		}
		for _, set := range rapid.SliceOfN(sets, 20, 20).Draw(t, "labels") {
			want := slices.IndexFunc(file.Stages, func(stage spec.Stage) bool {
				selector, err := labels.Parse(stage.Selector)
				return err == nil && selector.Matches(labels.Set(set))
			})
			if got := spec.StagingOf(file).Of(spec.Cluster{Labels: set}); got != want {
				t.Fatalf("%v is in stage %d, want %d", set, got, want)
			}
		}
	})
}

func TestTheIndexFindsWhatASearchWould(t *testing.T) {
	var all []spec.Location
	for _, name := range []string{"a", "A"} {
		all = append(all, spec.Location{AKS: spec.AKS{Cluster: name}}, spec.Location{GKE: spec.GKE{Cluster: name}})
	}
	for _, account := range []string{"", "1", "2"} {
		for _, profile := range []string{"", "p", "q"} {
			all = append(all, spec.Location{Provider: spec.ProviderLocation{Kind: "k", Cluster: "c", Account: account, Identity: profile}})
			for _, role := range []string{"", "arn:aws:iam::1:role/r", "arn:aws:iam::2:role/r"} {
				all = append(all, spec.Location{EKS: spec.EKS{Cluster: "c", Account: account, Profile: profile, Role: role}})
			}
		}
	}
	rapid.Check(t, func(t *rapid.T) {
		added := rapid.SliceOf(rapid.SampledFrom(all)).Draw(t, "added")
		var index spec.LocationIndex
		for _, at := range added {
			index.Add(at)
		}
		for _, at := range all {
			if got, want := index.Find(at), slices.IndexFunc(added, func(other spec.Location) bool { return other.Is(at) }); got != want {
				t.Fatalf("%+v is at %d, want %d", at, got, want)
			}
		}
	})
}

// BenchmarkParse has namesakes in many accounts, which two selectors and a trigger each list.
func BenchmarkParse(b *testing.B) {
	for _, size := range []int{1000, 5000, 20_000} {
		var file strings.Builder
		var names []string
		file.WriteString("apiVersion: poolroll/v1\nkind: Upgrade\nname: n\ntarget: {version: 1.36}\nclusters:\n")
		for i := range size {
			names = append(names, fmt.Sprint("c", i))
			fmt.Fprintf(&file, "- {name: c%[1]d, labels: {id: c%[1]d}, eks: {region: r, cluster: main, account: '%012[1]d'}}\n", i)
		}
		fmt.Fprintf(&file, "stages: [{name: none, selector: 'id!=%s'}, {name: all, selector: 'id in (%[2]s)'}]\non: {clusters: [%[2]s]}",
			strings.Join(names, ",id!="), strings.Join(names, ","))
		b.Run(fmt.Sprint(size), func(b *testing.B) {
			for b.Loop() {
				if _, err := spec.Parse("f", strings.NewReader(file.String())); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
