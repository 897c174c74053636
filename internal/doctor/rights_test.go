package doctor

import (
	"cmp"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	gocmp "github.com/google/go-cmp/cmp"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/yaml"

	"github.com/poolroll/poolroll/internal/probe"
	"github.com/poolroll/poolroll/internal/rules/spec"
	"github.com/poolroll/poolroll/providers"
	"github.com/poolroll/poolroll/providers/eks"
)

var chartSwitch = regexp.MustCompile(`(?s)\{\{-? (?:if|range) \.Values\.rbac\.(\w+) \}\}(.*?)\{\{-? end \}\}`)

const hooksNamespace = "hooks"

// chartRights reads the chart's rules, with these of its rbac values on.
func chartRights(t *testing.T, on ...string) (rights []string) {
	t.Helper()
	text, err := os.ReadFile("../../deploy/chart/templates/rbac.yaml")
	if err != nil {
		t.Fatal(err)
	}
	rendered := chartSwitch.ReplaceAllStringFunc(string(text), func(block string) string {
		if parts := chartSwitch.FindStringSubmatch(block); slices.Contains(on, parts[1]) {
			return parts[2]
		}
		return ""
	})
	namespace := ""
	for line := range strings.Lines(rendered) {
		if name, found := strings.CutPrefix(line, "  namespace: "); found {
			namespace = strings.ReplaceAll(strings.TrimSpace(name), "{{ quote . }}", hooksNamespace)
		}
		if rule, found := strings.CutPrefix(line, "  - "); found {
			rights = append(rights, rightsOf(t, rule, namespace)...)
		}
	}
	return slices.Sorted(slices.Values(rights))
}

func rightsOf(t *testing.T, text, namespace string) (rights []string) {
	t.Helper()
	var rule rbacv1.PolicyRule
	if err := yaml.UnmarshalStrict([]byte(text), &rule); err != nil || len(rule.APIGroups)+len(rule.NonResourceURLs) != 1 {
		t.Fatalf("%s is not a rule for one API group: %v", text, err)
	}
	for _, path := range rule.NonResourceURLs {
		for _, verb := range rule.Verbs {
			rights = append(rights, spelt(right{object{path: path}, verb}))
		}
	}
	for _, resource := range rule.Resources {
		for _, verb := range rule.Verbs {
			on := object{group: rule.APIGroups[0], resource: resource, namespace: namespace, name: strings.Join(rule.ResourceNames, ",")}
			rights = append(rights, spelt(right{on, verb}))
		}
	}
	return rights
}

func spelt(r right) string { return fmt.Sprintf("%s (%s)", r, cmp.Or(r.group, "core")) }

func needed(settings ...spec.Settings) (rights []string) {
	for _, right := range rightsFor(settings...) {
		rights = append(rights, spelt(right))
	}
	return slices.Sorted(slices.Values(rights))
}

func TestTheRightsAreThoseOfTheChart(t *testing.T) {
	for value, settings := range map[string]spec.Settings{
		"":              spec.DefaultSettings(),
		"forceDelete":   {Strategy: spec.Replace, OnDrainTimeout: spec.OnTimeoutForce},
		"secondReplica": {Strategy: spec.Reimage, SecondReplica: true},
	} {
		if diff := gocmp.Diff(chartRights(t, value), needed(settings)); diff != "" {
			t.Errorf("with %q, the chart (-) and the doctor (+) differ:\n%s", value, diff)
		}
	}
}

func TestTheRightsForNodePoolsAreThoseOfTheChart(t *testing.T) {
	want := needed(spec.DefaultSettings())
	for _, right := range karpenterRights(true, true) {
		want = append(want, spelt(right))
	}
	slices.Sort(want)
	if diff := gocmp.Diff(chartRights(t, "karpenter"), want); diff != "" {
		t.Errorf("the chart (-) and the doctor (+) differ:\n%s", diff)
	}
}

func TestTheRightsForAControlPlaneAndHooksAreThoseOfTheChart(t *testing.T) {
	job := `{"apiVersion": "batch/v1", "kind": "Job", "metadata": {"namespace": "hooks"},
		"spec": {"template": {"spec": {"restartPolicy": "Never", "containers": [{"name": "main", "image": "backup"}]}}}}`
	hooks := spec.Hooks{Before: []spec.Hook{{Name: "backup", Manifest: job}}, After: []spec.Hook{{Name: "charts", Manifest: job}}}
	e := exam{upgradesPlane: true, cluster: spec.Cluster{Hooks: hooks}}
	want := needed(spec.DefaultSettings())
	for _, right := range e.furtherRights() {
		want = append(want, spelt(right))
	}
	slices.Sort(want)
	if diff := gocmp.Diff(chartRights(t, "controlPlane", "hookNamespaces"), want); diff != "" {
		t.Errorf("the chart (-) and the doctor (+) differ:\n%s", diff)
	}
}

func TestTheCloudsOwnRollNeedsNoRightToDrain(t *testing.T) {
	native := spec.Settings{Strategy: spec.Native, OnDrainTimeout: spec.OnTimeoutForce, SecondReplica: true}
	for _, right := range rightsFor(native) {
		if right.resource != "leases" && !slices.Contains([]string{"get", "list", "watch"}, right.verb) {
			t.Errorf("it needs %s", right)
		}
	}
	if diff := gocmp.Diff(chartRights(t), needed(native, spec.DefaultSettings())); diff != "" {
		t.Errorf("beside a pool that poolroll drains:\n%s", diff)
	}
}

func TestEachGrantIsARuleForItsRight(t *testing.T) {
	for _, right := range rightsFor(spec.Settings{OnDrainTimeout: spec.OnTimeoutForce, SecondReplica: true}) {
		where, rule, _ := strings.Cut(right.grant([]string{right.verb}), ": ")
		if got := rightsOf(t, rule, right.namespace); !slices.Equal(got, []string{spelt(right)}) || !strings.Contains(where, cmp.Or(right.namespace, "ClusterRole")) {
			t.Errorf("%s: %s gives %s", right, where, got)
		}
	}
}

// reviewed asks an API server that answers each kind of review with a status alone.
func reviewed(t *testing.T, provider providers.Provider, statuses map[string]int) Results {
	t.Helper()
	routes := http.NewServeMux()
	routes.HandleFunc("/apis/{group}/v1/{kind}", func(w http.ResponseWriter, r *http.Request) { w.WriteHeader(statuses[r.PathValue("kind")]) })
	server := httptest.NewServer(routes)
	defer server.Close()
	client, err := kubernetes.NewForConfig(&rest.Config{Host: server.URL, QPS: -1})
	if err != nil {
		t.Fatal(err)
	}
	e := exam{cloud: &cloud{Provider: provider}, report: ClusterReport{Identity: "arn:aws:sts::555566667777:assumed-role/roller/kim"}}
	if err := e.reviewAccess(t.Context(), client, rightsFor()); err != nil {
		e.unreachable(err)
	}
	return e.report.Results
}

func TestAnIdentityThatEKSDoesNotKnowIsGivenItsAccessEntry(t *testing.T) {
	// The provider makes no call, and reads none of this machine's settings.
	t.Setenv("AWS_PROFILE", "")
	t.Setenv("AWS_CONFIG_FILE", os.DevNull)
	t.Setenv("AWS_SHARED_CREDENTIALS_FILE", os.DevNull)
	t.Setenv("AWS_EC2_METADATA_DISABLED", "true")
	provider, err := eks.Open(t.Context(), spec.EKS{Region: "eu-west-1", Cluster: "main"})
	if err != nil {
		t.Fatal(err)
	}
	results := reviewed(t, provider, map[string]int{"selfsubjectreviews": http.StatusUnauthorized})
	const entry = `aws eks create-access-entry --region eu-west-1 --cluster-name main --principal-arn "$(aws iam get-role --role-name roller --query`
	if len(results) != 2 || !results[0].Stops() || !strings.Contains(fmt.Sprint(results[0].Fixes), entry) || results[1].Outcome != probe.Untested {
		t.Errorf("got %+v", results)
	}
}

func TestARightThatCannotBeReviewedIsUntested(t *testing.T) {
	results := reviewed(t, nil, map[string]int{"selfsubjectreviews": http.StatusNotFound, "selfsubjectaccessreviews": http.StatusForbidden})
	if len(results) != len(rightsFor()) || slices.ContainsFunc(results, func(r Result) bool { return r.Outcome != probe.Untested || r.Reason == "" }) {
		t.Errorf("got %+v", results)
	}
}
