package eks

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	ekstypes "github.com/aws/aws-sdk-go-v2/service/eks/types"
	gocmp "github.com/google/go-cmp/cmp"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/poolroll/poolroll/internal/poolkind"
	"github.com/poolroll/poolroll/internal/probe"
	"github.com/poolroll/poolroll/internal/rules/journey"
	"github.com/poolroll/poolroll/internal/rules/runs"
	"github.com/poolroll/poolroll/internal/rules/spec"
	"github.com/poolroll/poolroll/internal/testkit/sandboxtest"
	"github.com/poolroll/poolroll/providers"
)

const forwarding = "corp.example:53 { forward . 10.0.0.2 }"

func publishedActions(t *testing.T, files ...string) (actions []string) {
	t.Helper()
	for _, file := range files {
		text, err := os.ReadFile(filepath.Join("..", "..", "deploy", "permissions", file))
		if err != nil {
			t.Fatal(err)
		}
		var policy struct{ Statement []struct{ Action []string } }
		if err := json.Unmarshal(text, &policy); err != nil {
			t.Fatal(err)
		}
		for _, statement := range policy.Statement {
			actions = append(actions, statement.Action...)
		}
	}
	return actions
}

func TestControlPlane(t *testing.T) {
	box := sandboxtest.Start(t, sandboxtest.Spec{Clusters: []sandboxtest.Cluster{{
		Name: "east", Cloud: "eks", Version: "1.34", Timings: sandboxtest.Timings{Boot: 500 * time.Millisecond},
		Faults: sandboxtest.Faults{Throttle: 0.05, LoseReplies: 0.5, AllowOnly: publishedActions(t, "eks.json", "eks-control-plane.json")},
		DeprecatedAPIs: []sandboxtest.DeprecatedAPI{
			{Group: "example.com", Version: "v1beta1", Resource: "widgets", RemovedRelease: "1.35", UserAgent: "old-operator/v2"},
			{Version: "v1", Resource: "gadgets", RemovedRelease: "1.36"},
		},
		Manifests: []string{`{apiVersion: v1, kind: ConfigMap, metadata: {name: coredns, namespace: kube-system}, data: {Corefile: "` + forwarding + `"}}`},
		Pools: []sandboxtest.Pool{pool("apps", 0, false, `"controlPlane":{"failUpgrades":1,"insights":{"Cluster health issues":"UNKNOWN"}},"addOns":[
			{"name":"coredns","configuration":"{\"replicaCount\":3}"}, {"name":"kube-proxy","failUpdates":1},
			{"name":"vpc-cni","role":"cni"}, {"name":"aws-ebs-csi-driver","version":"v1.47.0-eksbuild.1","podIdentity":true}]`)},
	}, {
		Name: "west", Cloud: "eks", Version: "1.34",
		Faults: sandboxtest.Faults{Deny: []string{"eks:ListInsights"}},
		Pools:  []sandboxtest.Pool{pool("apps", 0, false, `"controlPlane":{"autoMode":true,"freeAddresses":1}`)},
	}}})
	box.Setenv()
	together(t, spec.EKS{Region: "us-east-2", Cluster: "west"}, map[string]func(driver){"what stands in the way": testPlaneObstacles})
	east := spec.EKS{Region: "us-east-1", Cluster: "east"}
	together(t, east, map[string]func(driver){"routes": testRoutes, "review": testRouteReview})
	together(t, east, map[string]func(driver){"a hop": func(d driver) { testHop(d, east) }})
	if version := box.Show().Version("east"); version != "1.35" {
		t.Fatalf("the API server is at %s", version)
	}
	together(t, east, map[string]func(driver){"add-ons": testAddOns})
	// The hop has left the node group behind, as in hashicorp/terraform-provider-aws#19478.
	together(t, east, map[string]func(driver){"a lagging group": func(d driver) { d.refused(d.hop("1.36", "next"), "must be updated to match") }})
	config, err := box.Client("east").CoreV1().ConfigMaps(metav1.NamespaceSystem).Get(t.Context(), "coredns", metav1.GetOptions{})
	if err != nil || config.Data["Corefile"] != forwarding {
		t.Errorf("CoreDNS has lost its owner's forwarding: %v, %v", config, err)
	}
}

func (d driver) route(target string) poolkind.Route {
	d.Helper()
	return must(d, func() (poolkind.Route, error) { return d.p.Route(d.Context(), target) })
}

func (d driver) noRoute(target, says string) {
	d.Helper()
	d.refused(func() (providers.Operation, error) {
		_, err := d.p.Route(d.Context(), target)
		return providers.NoOperation, err
	}, says)
}

func (d driver) hop(version, token string) change {
	return func() (providers.Operation, error) {
		return d.p.UpgradePlane(d.Context(), poolkind.PlaneRequest{Version: version, Token: token})
	}
}

func (d driver) reviewRoute(from string, via ...string) poolkind.RouteReview {
	d.Helper()
	return must(d, func() (poolkind.RouteReview, error) {
		return d.p.ReviewRoute(d.Context(), poolkind.Route{From: from, Via: via})
	})
}

func (d driver) same(what string, got, want any) {
	d.Helper()
	if diff := gocmp.Diff(want, got); diff != "" {
		d.Errorf("%s:\n%s", what, diff)
	}
}

func headlines(findings []runs.Finding) (lines []string) {
	for _, f := range findings {
		lines = append(lines, fmt.Sprintf("%s %s %s", f.Severity, f.Code, f.Object.Name))
	}
	return lines
}

func testPlaneObstacles(d driver) {
	d.noRoute("1.35", "Auto Mode")
	d.refused(d.hop("1.35", "run"), "Auto Mode")
	d.same("findings", headlines(d.reviewRoute("1.34", "1.35").Findings), []string{
		"blocker source-unread insights", "blocker quota subnet-00000000000000001", "blocker quota subnet-00000000000000002", "blocker quota subnet-00000000000000003",
	})
	var tested, denied []string
	for _, p := range must(d, func() ([]probe.Permission, error) { return d.p.ControlPlanePermissions(d.Context()) }) {
		tested = append(tested, p.Name)
		if p.Outcome != probe.Held {
			denied = append(denied, p.Name)
		}
	}
	d.same("denied", denied, []string{"eks:ListInsights"})
	// None of this cluster's add-ons has a role.
	d.same("not tested", except(publishedActions(d.T, "eks-control-plane.json"), tested), []string{"iam:PassRole"})
}

func testRoutes(d driver) {
	for target, via := range map[string][]string{"1.36": {"1.35", "1.36"}, "1.35.3": {"1.35"}, "1.34": nil, "latestPatch": nil, "controlPlane": nil} {
		d.same(target, d.route(target), poolkind.Route{From: "1.34", Via: via})
	}
	d.noRoute("1.33", "does not take a control plane back")
	d.noRoute("1.37", "does not offer 1.37")
	d.noRoute("newest", "not an EKS version")
	release := must(d, func() (spec.Release, error) {
		return d.p.ResolveUnder(d.Context(), "1.36", "apps", toControlPlane, spec.Reimage)
	})
	d.same("the release under 1.36", release.Pin, "1.36.3-20261104")
}

func testRouteReview(d driver) {
	review := d.reviewRoute("1.34", "1.35", "1.36")
	d.same("uses", review.Uses, []journey.APIUse{
		{Group: "example.com", Version: "v1beta1", Resource: "widgets", RemovedIn: "1.35", Callers: []string{"old-operator/v2"}, Source: "EKS's insights"},
	})
	d.same("findings", headlines(review.Findings), []string{
		"warning upgrade-insight east", "blocker upgrade-insight cluster-health-issues", "warning upgrade-insight eks-add-on-version-compatibility",
	})
}

func testHop(d driver, at spec.EKS) {
	before := d.group("apps").Release
	d.refused(d.hop("1.35", "first"), "failed its health checks")
	d.refused(d.hop("1.35", "first"), "failed its health checks") // A run that repeats its call starts no second update.
	d.same("after the failure", d.route("1.35"), poolkind.Route{From: "1.34", Via: []string{"1.35"}})

	started := must(d, d.hop("1.35", "second"))
	if plane := must(d, func() (spec.ControlPlane, error) { return d.p.ControlPlane(d.Context()) }); plane.Busy == "" {
		d.Error("the control plane is not busy")
	}
	other, err := open(d.Context(), at)
	if err != nil {
		d.Fatal(err)
	}
	successor := driver{d.T, other}
	d.same("the adopted operation", must(d, successor.hop("1.35", "third")), started)
	d.same("under way", successor.route("controlPlane"), poolkind.Route{From: "1.34", Via: []string{"1.35"}})
	d.eventually("Busy for the hop after", func() bool {
		_, err := successor.hop("1.36", "third")()
		if !providers.KindOf(err).Passing() {
			d.Fatalf("the hop after gave %v", err)
		}
		return providers.KindOf(err) == providers.Busy
	})
	d.eventually("the update's end", func() bool { return must(d, func() (bool, error) { return d.p.Poll(d.Context(), started) }) })
	if got := headlines(d.reviewRoute("1.35", "1.36").Findings); !slices.Contains(got, "blocker source-unread insights") {
		d.Errorf("insights that are not there yet give %v", got)
	}
	successor.do(successor.hop("1.35", "third"))
	d.same("the next minor's uses", d.reviewRoute("1.35", "1.36").Uses, []journey.APIUse{{Version: "v1", Resource: "gadgets", RemovedIn: "1.36", Source: "EKS's insights"}})
	d.same("the group's release", d.group("apps").Release, before)
	d.same("the upgrades in EKS's history", len(must(d, func() (updateHistory, error) { return d.p.updatesOf(d.Context(), "") })), 3)

	d.refused(d.hop("1.36", "third"), "Nodegroups apps must be updated")
}

func testAddOns(d driver) {
	plan := func(choices ...spec.AddOn) poolkind.AddOnPlan {
		return must(d, func() (poolkind.AddOnPlan, error) { return d.p.PlanAddOns(d.Context(), d.route("1.35"), choices) })
	}
	update := func(name, version, token string) change {
		return func() (providers.Operation, error) {
			return d.p.UpgradeAddOn(d.Context(), poolkind.AddOnRequest{Name: name, Version: version, Token: token})
		}
	}
	owned := func() (lines []string) {
		for _, a := range must(d, func() ([]*ekstypes.Addon, error) { return d.p.addOns(d.Context()) }) {
			lines = append(lines, fmt.Sprint(aws.ToString(a.ConfigurationValues), aws.ToString(a.ServiceAccountRoleArn), a.PodIdentityAssociations))
		}
		return lines
	}
	before := owned()
	for _, setting := range []string{"replicaCount", "role/cni", "podidentityassociation"} {
		if !strings.Contains(strings.Join(before, " "), setting) {
			d.Fatalf("no add-on starts with %s: %v", setting, before)
		}
	}
	d.refused(update("kube-proxy", "v1.35.0-eksbuild.2", "first"), "AdmissionRequestDenied")
	due := plan(spec.AddOn{Name: "corends", Skip: true})
	d.same("findings", headlines(due.Findings), []string{"warning pool-busy kube-proxy", "warning self-managed-add-on corends"})
	var steps []string
	for _, step := range slices.Concat(due.Steps...) {
		d.do(update(step.Name, step.To, "second"))
		steps = append(steps, step.Name+" "+step.To)
	}
	d.same("steps", steps, []string{
		"aws-ebs-csi-driver v1.48.0-eksbuild.2", "coredns v1.12.4-eksbuild.1", "kube-proxy v1.35.0-eksbuild.2", "vpc-cni v1.20.4-eksbuild.2", "vpc-cni v1.21.1-eksbuild.1",
	})
	d.same("a step back", must(d, update("vpc-cni", "v1.20.4-eksbuild.2", "third")), providers.NoOperation)
	d.same("the owner's settings", owned(), before)
	d.same("afterwards", plan(), poolkind.AddOnPlan{Steps: [][]runs.AddOnStep{nil}, Managed: due.Managed})
}
