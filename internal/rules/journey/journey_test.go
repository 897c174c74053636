package journey_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/version"

	"github.com/poolroll/poolroll/internal/rules/journey"
	"github.com/poolroll/poolroll/internal/rules/nodepool"
	"github.com/poolroll/poolroll/internal/rules/runs"
	"github.com/poolroll/poolroll/internal/rules/spec"
)

func hopsFrom(cloud spec.Cloud, from, to int) []runs.Hop {
	var route []string
	for minor := from + 1; minor <= to; minor++ {
		route = append(route, fmt.Sprint("1.", minor))
	}
	return journey.Hops(cloud, fmt.Sprint("1.", from), route, nil)
}

func TestAPoolIsRolledOnlyWhereItsCloudsSkewNeedsThat(t *testing.T) {
	for name, c := range map[string]struct {
		cloud   spec.Cloud
		trailer journey.Trailer
		via     []string
		blocked bool
	}{
		"AKS lets it trail by three":     {spec.CloudAKS, journey.Trailer{Manager: "aks", Minor: 32, Ceiling: 36}, []string{"1.35"}, false},
		"GKE by two":                     {spec.CloudGKE, journey.Trailer{Manager: "gke", Minor: 32, Ceiling: 36}, []string{"1.34"}, false},
		"EKS managed groups by none":     {spec.CloudEKS, journey.Trailer{Manager: "eks", Minor: 32, Ceiling: 36}, []string{"1.33", "1.34", "1.35"}, false},
		"one that is behind goes first":  {spec.CloudEKS, journey.Trailer{Manager: "eks", Minor: 31, Ceiling: 36}, []string{"1.32", "1.33", "1.34", "1.35"}, false},
		"self-managed groups by three":   {spec.CloudEKS, journey.Trailer{Manager: nodepool.AutoScalingGroup, Minor: 32, Ceiling: 36}, []string{"1.35"}, false},
		"a parked one goes first":        {spec.CloudAKS, journey.Trailer{Manager: "aks", Minor: 31, Ceiling: 36, Unfinished: true}, []string{"1.32", "1.35"}, false},
		"one that is left out blocks":    {spec.CloudAKS, journey.Trailer{Manager: "aks", Minor: 32}, nil, true},
		"so does one that is parked":     {spec.CloudAKS, journey.Trailer{Manager: "aks", Minor: 33, Unfinished: true}, nil, true},
		"and one whose target is low":    {spec.CloudGKE, journey.Trailer{Manager: "gke", Minor: 32, Ceiling: 33}, []string{"1.34"}, true},
		"one that stays close does not":  {spec.CloudAKS, journey.Trailer{Manager: "aks", Minor: 33}, nil, false},
		"nor one whose minor is unknown": {spec.CloudEKS, journey.Trailer{Manager: "eks"}, nil, false},
	} {
		c.trailer.Name = "apps"
		hops, findings := journey.OrderRolls(c.cloud, hopsFrom(c.cloud, 32, 36), []journey.Trailer{c.trailer})
		if via := journey.Via(hops, "apps"); !slices.Equal(via, c.via) || len(findings) > 0 != c.blocked {
			t.Errorf("%s: it is rolled at %v, with %v", name, via, findings)
		}
	}
}

func TestNodesThatTheRunLeavesOutAreFoundByTheirLabels(t *testing.T) {
	node := func(name, version string, labels map[string]string) *corev1.Node {
		return &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: labels}, Status: corev1.NodeStatus{NodeInfo: corev1.NodeSystemInfo{KubeletVersion: version}}}
	}
	groups := []nodepool.Group{{Name: "db", Pool: "db", NameLabel: "group", Release: spec.Release{Version: "1.34"}}}
	got := journey.Bystanders(spec.CloudEKS, groups, []*corev1.Node{
		node("a", "v1.33.1-eks-1", map[string]string{"group": "db"}), node("b", "v1.32.1", map[string]string{nodepool.NodePoolLabel: "db"}),
		node("c", "v1.34.0", nil), node("fargate-1", "v1.31.0", nil), node("virtual", "", nil),
	})
	want := []journey.Trailer{
		{Name: "db", Manager: "eks", Minor: 33}, {Name: "karpenter:db", Manager: nodepool.Karpenter, Minor: 32}, {Name: "fargate-1", Manager: nodepool.OtherManager, Minor: 31},
	}
	if !slices.Equal(got, want) {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

func TestOnlyAnAPIThatAHopRemovesBlocksAndOnce(t *testing.T) {
	use := func(resource, removedIn, source string, callers ...string) journey.APIUse {
		return journey.APIUse{Group: "example.io", Version: "v1beta1", Resource: resource, RemovedIn: removedIn, Source: source, Callers: callers}
	}
	found := journey.RemovedAPIs([]journey.APIUse{
		use("widgets", "1.36", journey.MetricSource), use("past", "1.34", "x"), use("later", "1.37", "x"), use("custom", "", "x"),
		use("widgets", "1.36", "EKS's insights", "helm"),
	}, hopsFrom(spec.CloudEKS, 34, 36))
	want := "1.36 removes it, and according to EKS's insights and the API server's metric it is in use by helm"
	if len(found) != 1 || found[0].Object.Name != "widgets.v1beta1.example.io" || found[0].Message != want {
		t.Errorf("got %+v", found)
	}
}

func TestAServerHasArrivedOnlyWhenItServesTheVersion(t *testing.T) {
	for _, c := range []struct {
		info   version.Info
		wanted string
		serves bool
	}{
		{version.Info{GitVersion: "v1.36.3-eks-1a2b"}, "1.36", true},
		{version.Info{GitVersion: "v1.36.3-gke.100", EmulationMajor: "1", EmulationMinor: "35"}, "1.36.3-gke.100", false},
		{version.Info{GitVersion: "v1.36.3", EmulationMajor: "1", EmulationMinor: "35"}, "1.35.7", true},
		{version.Info{GitVersion: "v1.36.2", EmulationMajor: "1", EmulationMinor: "36"}, "1.36.3", false},
		{version.Info{GitVersion: "v1.36.3-gke.90"}, "1.36.3-gke.100", false},
		{version.Info{GitVersion: "v1.36.4"}, "1.36.3", true},
	} {
		if got := journey.Serves(journey.Served(c.info), c.wanted); got != c.serves {
			t.Errorf("%+v for %s: got %t", c.info, c.wanted, got)
		}
	}
}

const manifest = `
apiVersion: batch/v1
kind: Job
metadata: {generateName: Nightly_Backup-, namespace: ops, resourceVersion: "7"}
spec:
  ttlSecondsAfterFinished: 0
  activeDeadlineSeconds: 7200
  template: {spec: {containers: [{name: main, image: tools}]}}
`

func TestAHooksJobHasOneNameForOneStartAndCannotVanishByItself(t *testing.T) {
	run := journey.HookRun{Hook: spec.Hook{Name: "backup", Manifest: manifest}, RunID: "1", When: "before cluster east", Cluster: "$(HOME)"}
	job, secondsToLive, err := journey.HookJob(run)
	if err != nil {
		t.Fatal(err)
	}
	if !strings.HasPrefix(job.Name, "nightly-backup-") || job.Namespace != "ops" || job.ResourceVersion != "" || secondsToLive != 0 ||
		job.Spec.TTLSecondsAfterFinished != nil || *job.Spec.ActiveDeadlineSeconds != 1800 || *job.Spec.BackoffLimit != 0 {
		t.Errorf("got %+v", job)
	}
	if env := job.Spec.Template.Spec.Containers[0].Env; !slices.Contains(env, corev1.EnvVar{Name: "POOLROLL_CLUSTER", Value: "$$(HOME)"}) {
		t.Errorf("the cluster's name does not stay text: %v", env)
	}
	again, _, _ := journey.HookJob(run)
	run.RunID = "2"
	next, _, _ := journey.HookJob(run)
	if again.Name != job.Name || next.Name == job.Name {
		t.Errorf("the names are %s, %s at a retry and %s in the next run", job.Name, again.Name, next.Name)
	}
}

func TestAJobThatShowsNoEndFailsSoonAfterItsDeadline(t *testing.T) {
	began := time.Now()
	job := &batchv1.Job{ObjectMeta: metav1.ObjectMeta{CreationTimestamp: metav1.NewTime(began)}, Spec: batchv1.JobSpec{ActiveDeadlineSeconds: new(int64(60))}}
	if ended, _ := journey.HookOutcome(job, began.Add(time.Minute)); ended {
		t.Error("it has ended before the cluster could say how")
	}
	if ended, failure := journey.HookOutcome(job, began.Add(time.Hour)); !ended || failure != "it did not end within 1m" {
		t.Errorf("got %t, %q", ended, failure)
	}
	job.Status.Conditions = []batchv1.JobCondition{{Type: batchv1.JobComplete, Status: corev1.ConditionTrue}}
	if ended, failure := journey.HookOutcome(job, began.Add(time.Hour)); !ended || failure != "" {
		t.Errorf("one that succeeded while no worker ran: got %t, %q", ended, failure)
	}
}
