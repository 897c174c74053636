// Package cloudtest runs an emulator in a test, with an object store in place of each API server.
package cloudtest

import (
	"context"
	"encoding/pem"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/fake"
	clienttesting "k8s.io/client-go/testing"

	"github.com/poolroll/poolroll/sandbox/internal/cloud"
	"github.com/poolroll/poolroll/sandbox/internal/spec"
)

// Cloud is a running emulator.
type Cloud struct {
	cloud.Config
	Emulator cloud.Emulator
	// HTTP trusts the emulator's certificate.
	HTTP *http.Client
}

// Start serves an emulator for the clusters in the text of a sandbox file, until the test ends.
// Nodes are stored but never turn Ready, and budgets are not enforced. A restart only takes as long as
// its outage: to watch or hold one, replace the cluster's Restart.
func Start(t *testing.T, newEmulator func(context.Context, cloud.Config) (cloud.Emulator, error), file string) *Cloud {
	t.Helper()
	sandbox, err := spec.Parse([]byte(file))
	if err != nil {
		t.Fatal(err)
	}
	c := &Cloud{}
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		c.Emulator.ServeHTTP(w, r)
	}))
	t.Cleanup(server.Close)
	c.HTTP, c.URL, c.Dir, c.Log = server.Client(), server.URL, t.TempDir(), slog.New(slog.DiscardHandler)
	c.CAFile = filepath.Join(c.Dir, "ca.pem")
	ca := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
	if err := os.WriteFile(c.CAFile, ca, 0o600); err != nil {
		t.Fatal(err)
	}
	for _, s := range sandbox.Clusters {
		api := cloud.APIServer{URL: server.URL + "/kubernetes/" + s.Name, CA: ca, AdminToken: "admin"}
		cluster := cloud.NewCluster(t.Context(), s, api, fake.NewSimpleClientset(), c.Log)
		cluster.Restart = func(ctx context.Context, _ string, outage time.Duration) error { return cloud.Sleep(ctx, outage) }
		c.Clusters = append(c.Clusters, cluster)
	}
	if c.Emulator, err = newEmulator(t.Context(), c.Config); err != nil {
		t.Fatal(err)
	}
	for _, cluster := range c.Clusters {
		if err := cluster.Start(t.Context()); err != nil {
			t.Fatal(err)
		}
	}
	return c
}

// BeforeJoin has each new machine of a cluster call hold before its Node is stored.
func BeforeJoin(cluster *cloud.Cluster, hold func()) {
	cluster.Client.(*fake.Clientset).PrependReactor("create", "nodes", func(clienttesting.Action) (bool, runtime.Object, error) {
		hold()
		return false, nil, nil
	})
}
