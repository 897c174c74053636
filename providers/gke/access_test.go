package gke

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"k8s.io/client-go/kubernetes"

	"github.com/poolroll/poolroll/internal/probe"
	"github.com/poolroll/poolroll/internal/rules/spec"
	"github.com/poolroll/poolroll/internal/testkit/sandboxtest"
	"github.com/poolroll/poolroll/providers"
	"github.com/poolroll/poolroll/providers/internal/failures"
)

func outcomes(permissions []probe.Permission, outcome probe.Outcome) (names []string) {
	for _, permission := range permissions {
		if permission.Outcome == outcome {
			names = append(names, permission.Name)
		}
	}
	return names
}

func TestWhatARoleMayNotDo(t *testing.T) {
	const account = "nodes@sandbox-open.iam.gserviceaccount.com"
	cluster := func(name, endpoints string) sandboxtest.Cluster {
		block := fmt.Sprintf(`{"endpoints": %q, "nodePool": {"config": {"serviceAccount": %q}}}`, endpoints, account)
		return sandboxtest.Cluster{
			Name: name, Cloud: "gke", Faults: sandboxtest.Faults{Deny: []string{connectPermission, actAs, "compute.zoneOperations.get"}},
			Pools: []sandboxtest.Pool{{Name: "apps", GKE: json.RawMessage(block)}, {Name: "plain"}},
		}
	}
	sandbox := sandboxtest.Start(t, sandboxtest.Spec{Clusters: []sandboxtest.Cluster{cluster("open", "both"), cluster("guarded", "authorizedNetworks")}})
	sandbox.Setenv()
	ctx := t.Context()
	connect := func(name string) *provider {
		p, err := open(ctx, spec.GKE{Project: "sandbox-" + name, Location: zoneA, Cluster: name})
		must(t, err)
		return p
	}
	p := connect("open")

	t.Run("without the DNS endpoint, the address is tried", func(t *testing.T) {
		config, err := p.Kubernetes(ctx)
		must(t, err)
		_, err = kubernetes.NewForConfigOrDie(config).Discovery().ServerVersion()
		must(t, err)
		_, err = connect("guarded").Kubernetes(ctx)
		wantFailure(t, err, providers.Denied, "needs the permission "+connectPermission)
	})

	t.Run("the permission test covers the published role", func(t *testing.T) {
		permissions, err := p.TestPermissions(ctx, "apps", spec.Reimage)
		must(t, err)
		failed := outcomes(permissions, probe.Failed)
		if all := slices.Sorted(slices.Values(append(outcomes(permissions, probe.Held), failed...))); !slices.Equal(all, publishedRole(t)) ||
			!slices.Equal(failed, []string{"compute.zoneOperations.get", connectPermission, actAs}) {
			t.Fatalf("got %+v", permissions)
		}
		for _, got := range permissions {
			if (got.Grant != "") != (got.Outcome == probe.Failed) || (got.Without != "") != (got.Name == connectPermission) ||
				strings.Contains(got.Resource, account) != (got.Name == actAs) {
				t.Errorf("got %+v", got)
			}
		}
		email, err := p.Identity(ctx)
		if grant := permissions[len(permissions)-1].Grant; err != nil || !strings.HasSuffix(grant, " --member serviceAccount:"+email) {
			t.Errorf("signed in as %s, %v, and the fix is %s", email, err, grant)
		}
		permissions, err = p.TestPermissions(ctx, "apps", spec.Native)
		if err != nil || slices.Contains(outcomes(permissions, probe.Failed), actAs) {
			t.Errorf("native: got %+v, %v", permissions, err)
		}
		permissions, err = p.TestPermissions(ctx, "plain", spec.Replace)
		if err != nil || !slices.Equal(outcomes(permissions, probe.Untested), []string{actAs}) {
			t.Errorf("with no address for the account: got %+v, %v", permissions, err)
		}
	})

	t.Run("a sign-out lasts until the credential is read again", func(t *testing.T) {
		sandbox.SignOut()
		_, rejectedToken := p.Groups(ctx)
		_, rejectedGrant := connect("open").Identity(ctx)
		_, untested := p.TestPermissions(ctx, "apps", spec.Reimage)
		for _, err := range []error{rejectedToken, rejectedGrant, untested} {
			if wantFailure(t, err, providers.Denied, "gcloud auth application-default login"); !failures.SignedOut(err) {
				t.Errorf("%v is no sign-out", err)
			}
		}
		sandbox.SignIn()
		if identity, err := connect("open").Identity(ctx); err != nil || identity != "poolroll@sandbox.iam.gserviceaccount.com" {
			t.Errorf("signed in as %q, %v", identity, err)
		}
	})
}

func TestAReadThatIsWithheldStopsNothing(t *testing.T) {
	routes := serve(t)
	routes.HandleFunc("/v1/projects/p/locations/l/clusters/c/nodePools/apps", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "{}") })
	routes.HandleFunc("/", func(w http.ResponseWriter, _ *http.Request) {
		http.Error(w, `{"error": {"code": 403, "message": "The API is disabled."}}`, http.StatusForbidden)
	})
	p, err := open(t.Context(), somewhere)
	must(t, err)
	wantFindings(t, walker{t, p}.review("apps", spec.Release{}, spec.Replace), "warning not-read")
	permissions, err := p.TestPermissions(t.Context(), "apps", spec.Replace)
	if err != nil || len(outcomes(permissions, probe.Untested)) != len(rollPermissions)+1 || !strings.HasSuffix(permissions[0].Reason, "The API is disabled") {
		t.Errorf("got %+v, %v", permissions, err)
	}
}
