package external

import (
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/poolroll/poolroll/activities"
	"github.com/poolroll/poolroll/fleet"
)

// startPrometheus returns the URL of a Prometheus that scrapes these metrics.
func startPrometheus(t *testing.T, metrics string) string {
	t.Helper()
	shop := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		if _, err := fmt.Fprint(w, metrics); err != nil {
			t.Log(err)
		}
	}))
	t.Cleanup(shop.Close)
	dir := t.TempDir()
	config := fmt.Sprintf("scrape_configs: [{job_name: shop, scrape_interval: 1s, static_configs: [{targets: [%q]}]}]", shop.Listener.Addr())
	check(t, os.WriteFile(filepath.Join(dir, "config.yaml"), []byte(config), 0o600))
	// Prometheus does not say which port it got for port 0.
	free, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	check(t, free.Close())
	start(t, program(t, "prometheus", "prometheus"),
		"--config.file="+filepath.Join(dir, "config.yaml"), "--storage.tsdb.path="+dir, "--web.listen-address="+free.Addr().String()).await("Server is ready")
	return "http://" + free.Addr().String()
}

func TestChecksAgainstPrometheus(t *testing.T) {
	url := startPrometheus(t, "errors{path=\"/a&b\"} 0.01\nerrors{path=\"/pay\"} 0.5\n")
	run := func(query string, least, most *float64) string {
		failures, err := activities.New(activities.Config{}).RunChecks(t.Context(), []fleet.Check{{
			Prometheus: &fleet.PrometheusCheck{URL: url, Query: query, Min: least, Max: most},
		}})
		check(t, err)
		return failures[0]
	}
	for deadline := time.Now().Add(startTimeout); run("up", new(1.0), nil) != ""; time.Sleep(100 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("nothing was scraped:", run("up", new(1.0), nil))
		}
	}

	for name, c := range map[string]struct {
		query       string
		least, most *float64
		want        string
	}{
		"every series within bounds": {"errors", new(0.01), new(0.5), ""},
		"a query that needs quoting": {`errors{path="/a&b"} + 0`, nil, new(0.1), ""},
		"a scalar":                   {"scalar(count(errors))", new(2.0), nil, ""},
		"one series too high":        {"errors", nil, new(0.1), `path="/pay"}, which is out of bounds (max 0.1)`},
		"too low":                    {"min(errors)", new(0.1), nil, "gives 0.01 for {}"},
		"not a number":               {"0/0", nil, new(1.0), "gives NaN"},
		"no result":                  {"erors", nil, new(1.0), "the query has no result"},
		"a range":                    {"errors[1m]", nil, new(1.0), "gives a matrix"},
		"a bad query":                {"sum(errors", nil, new(1.0), "parse error"},
	} {
		if got := run(c.query, c.least, c.most); !strings.Contains(got, c.want) || (got == "") != (c.want == "") {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}
