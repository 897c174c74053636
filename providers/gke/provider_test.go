package gke

import (
	"context"
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"k8s.io/client-go/rest"

	"github.com/poolroll/poolroll/internal/rules/spec"
	"github.com/poolroll/poolroll/providers"
)

var somewhere = spec.GKE{Project: "p", Location: "l", Cluster: "c"}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func eventually(t *testing.T, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(2 * time.Minute); !done(); time.Sleep(25 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("still waiting for %s", what)
		}
	}
}

// serve points every setting at a server that issues tokens good for a second,
// and has one cluster with one pool. Tests add their own routes.
func serve(t *testing.T) *http.ServeMux {
	routes := http.NewServeMux()
	server := httptest.NewTLSServer(routes)
	t.Cleanup(server.Close)
	authority := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
	var issued atomic.Int32
	routes.HandleFunc("/token", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprintf(w, `{"access_token": "token-%d", "expires_in": 1}`, issued.Add(1))
	})
	routes.HandleFunc("/v1/projects/p/locations/l/clusters/c", func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprintf(w, `{"endpoint": %q, "masterAuth": {"clusterCaCertificate": %q}, "nodePools": [{"name": "apps"}]}`, r.Host, base64.StdEncoding.EncodeToString(authority))
	})
	for variable, content := range map[string]string{
		envCAFile:      string(authority),
		envCredentials: fmt.Sprintf(`{"type": "external_account_authorized_user", "client_id": "i", "client_secret": "s", "refresh_token": "r", "token_url": "%s/token"}`, server.URL),
	} {
		file := filepath.Join(t.TempDir(), "file")
		must(t, os.WriteFile(file, []byte(content), 0o600))
		t.Setenv(variable, file)
	}
	for _, variable := range []string{envContainerEndpoint, envComputeEndpoint, envProjectsEndpoint, envIAMEndpoint, envUserinfoEndpoint, envRecommenderEndpoint} {
		t.Setenv(variable, server.URL)
	}
	return routes
}

func TestOpenNamesWhatIsWrong(t *testing.T) {
	missing := filepath.Join(t.TempDir(), "missing")
	for _, c := range []struct {
		variable, value string
		kind            providers.Kind
	}{
		{envCredentials, missing, providers.Denied},
		{envCAFile, missing, providers.Refused},
		{envComputeEndpoint, "127.0.0.1", providers.Refused},
		{envProjectsEndpoint, "127.0.0.1", providers.Refused},
	} {
		t.Run(c.variable, func(t *testing.T) {
			serve(t)
			t.Setenv(c.variable, c.value)
			_, err := Open(t.Context(), somewhere)
			wantFailure(t, err, c.kind, c.variable)
		})
	}
	serve(t)
	_, err := Open(t.Context(), spec.GKE{Project: "p", Location: "l", Cluster: "c/nodePools/x"})
	wantFailure(t, err, providers.Refused, "gke.cluster")
}

func TestKubernetesTokensRenewAfterTheContextEnds(t *testing.T) {
	serve(t).HandleFunc("/whoami", func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, r.Header.Get("Authorization")) })
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	p, err := Open(ctx, somewhere)
	must(t, err)
	config, err := p.Kubernetes(ctx)
	must(t, err)
	cancel()
	client, err := rest.HTTPClientFor(config)
	must(t, err)
	seen := map[string]bool{}
	eventually(t, "a third token", func() bool {
		response, err := client.Get(config.Host + "/whoami")
		must(t, err)
		header, err := io.ReadAll(response.Body)
		must(t, err)
		must(t, response.Body.Close())
		if !strings.HasPrefix(string(header), "Bearer token-") {
			t.Fatalf("Authorization: %s", header)
		}
		seen[string(header)] = true
		return len(seen) == 3
	})
}

func TestDiscoveryOutlastsThrottling(t *testing.T) {
	var reads atomic.Int32
	serve(t).HandleFunc("/v1/projects/p/locations/-/clusters", func(w http.ResponseWriter, _ *http.Request) {
		if reads.Add(1) == 1 {
			w.WriteHeader(http.StatusTooManyRequests)
			return
		}
		fmt.Fprint(w, `{"clusters": [{"name": "c", "location": "l"}, {"name": "auto", "location": "l", "autopilot": {"enabled": true}}]}`)
	})
	if found, err := Discover(t.Context(), "p"); err != nil || len(found) != 1 || found[0].GKE != somewhere {
		t.Errorf("got %+v, %v", found, err)
	}
}

func TestReadsAreRetriedAndChangesAreNot(t *testing.T) {
	routes := serve(t)
	var reads, deletions atomic.Int32
	routes.HandleFunc("/v1/projects/p/locations/l/operations", func(w http.ResponseWriter, _ *http.Request) {
		if reads.Add(1) < 3 {
			w.WriteHeader(http.StatusTooManyRequests)
		}
		fmt.Fprint(w, "{}")
	})
	routes.HandleFunc("DELETE /v1/projects/p/locations/l/clusters/c/nodePools/apps", func(w http.ResponseWriter, _ *http.Request) {
		deletions.Add(1)
		w.WriteHeader(http.StatusServiceUnavailable)
	})
	p, err := Open(t.Context(), somewhere)
	must(t, err)
	_, err = p.Delete(t.Context(), "apps")
	wantFailure(t, err, providers.Unavailable, "delete node pool apps")
	if deletions.Load() != 1 {
		t.Errorf("the deletion was sent %d times", deletions.Load())
	}
}
