package workers

import (
	"encoding/json"
	"errors"
	"io/fs"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	enumspb "go.temporal.io/api/enums/v1"
	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/temporal"

	"github.com/poolroll/poolroll/workers/internal/embedded"
	"github.com/poolroll/poolroll/workers/internal/state"
	"github.com/poolroll/poolroll/workflows"
)

func hasWorker(t *testing.T, temporal client.Client) bool {
	t.Helper()
	queue, err := temporal.DescribeTaskQueue(patient(t), workflows.TaskQueue, enumspb.TASK_QUEUE_TYPE_WORKFLOW)
	must(t, err)
	return len(queue.GetPollers()) > 0
}

func TestServeHostsEverythingPrivately(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "odd ?#%20 name")
	// What a crash in the first start would leave.
	must(t, os.MkdirAll(filepath.Join(dir, "temporal.db.new"), 0o755))
	must(t, os.WriteFile(filepath.Join(dir, "temporal.db.new", "half"), []byte("SQLite"), 0o600))
	session := open(t, Config{StateDir: dir, Role: Serve})

	file := filepath.Join(dir, "endpoints.json")
	for path, want := range map[string]fs.FileMode{dir: 0o700, file: 0o600} {
		info, err := os.Stat(path)
		must(t, err)
		if info.Mode().Perm() != want {
			t.Errorf("%s has mode %s", path, info.Mode())
		}
	}
	data, err := os.ReadFile(file)
	must(t, err)
	var urls map[string]string
	must(t, json.Unmarshal(data, &urls))
	hosts := map[string]string{}
	for _, key := range []string{"temporal", "ui", "nats"} {
		parsed, err := url.Parse(urls[key])
		if err != nil || parsed.Hostname() != "127.0.0.1" {
			t.Fatalf("%s is at %q", key, urls[key])
		}
		hosts[key] = parsed.Host
	}
	if conn, err := nats.Connect(hosts["nats"], nats.Timeout(patience)); !errors.Is(err, nats.ErrAuthorization) {
		conn.Close()
		t.Errorf("NATS without the credential: %v", err)
	}
	for _, page := range []string{"/", "/api/v1/namespaces/default/workflows"} {
		response, err := http.Get(session.UI() + page)
		must(t, err)
		must(t, response.Body.Close())
		if response.StatusCode != http.StatusOK {
			t.Errorf("the UI answers %s with %s", page, response.Status)
		}
	}

	namespace, err := session.Temporal.WorkflowService().DescribeNamespace(t.Context(), &workflowservice.DescribeNamespaceRequest{Namespace: embedded.Namespace})
	must(t, err)
	if got := namespace.GetConfig().GetWorkflowExecutionRetentionTtl().AsDuration(); got != 90*24*time.Hour {
		t.Errorf("histories are kept for %s", got)
	}
	var values []temporal.SearchAttributeUpdate
	for _, name := range workflows.SearchAttributes() {
		values = append(values, temporal.NewSearchAttributeKeyKeyword(name).ValueSet("x"))
	}
	_, err = session.Temporal.ExecuteWorkflow(t.Context(),
		client.StartWorkflowOptions{TaskQueue: testQueue, TypedSearchAttributes: temporal.NewSearchAttributes(values...)}, sleeper)
	must(t, err)
	eventually(t, "the worker polls", func() bool { return hasWorker(t, session.Temporal) })
	eventually(t, "the workflow is listed", func() bool {
		count, err := session.Temporal.CountWorkflow(t.Context(), &workflowservice.CountWorkflowExecutionsRequest{})
		must(t, err)
		return count.GetCount() > 0
	})
	if err := session.diagnose(t.Context()); err != nil {
		t.Errorf("a sound folder is found at fault: %v", err)
	}

	if _, err := Open(t.Context(), Config{StateDir: dir, Role: Serve}); err == nil || !strings.Contains(err.Error(), "already running") {
		t.Errorf("a second serve: %v", err)
	}
	if !open(t, Config{StateDir: dir, Role: Read}).Served() {
		t.Error("a reader does not see the serve")
	}
	must(t, session.Close())
	if _, err := os.Stat(file); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("endpoints.json after a clean stop: %v", err)
	}
}

func TestFollowerTakesOverFromAKilledHost(t *testing.T) {
	dir := t.TempDir()
	first := startProcess(t, dir, Follow)
	follower := open(t, Config{StateDir: dir, Role: Follow})
	firstUI := follower.UI()
	if firstUI == "" || follower.Served() {
		t.Fatalf("UI %q, served %t", firstUI, follower.Served())
	}
	run := startSleeper(t, follower.Temporal, "survivor")
	awaitSleep(t, follower.Temporal, "survivor")
	ctx, result := patient(t), make(chan error, 1)
	go func() { result <- run.Get(ctx, nil) }()

	first.kill(t)
	killed := time.Now()
	startTestWorker(t, follower.Temporal)
	must(t, follower.Temporal.SignalWorkflow(ctx, "survivor", "", workflows.SignalWake, nil))
	must(t, <-result)
	t.Logf("the workflow ended %s after the kill", time.Since(killed))
	eventually(t, "the new host's worker polls", func() bool { return hasWorker(t, follower.Temporal) })
	eventually(t, "the UI is the new host's", func() bool { return follower.UI() != "" && follower.UI() != firstUI })
}

func TestServeWaitsBehindAFollower(t *testing.T) {
	dir := t.TempDir()
	first := startProcess(t, dir, Follow)
	firstUI := endpointsOf(t, dir).UI
	second := open(t, Config{StateDir: dir, Role: Follow})
	startSleeper(t, second.Temporal, "kept")

	ctx, opened := patient(t), make(chan error, 1)
	var serve *Session
	go func() {
		var err error
		serve, err = Open(ctx, Config{StateDir: dir, Role: Serve})
		opened <- err
	}()
	eventually(t, "the serve is in line", second.Served)
	if len(opened) > 0 || second.UI() != firstUI {
		t.Fatal("the serve did not wait")
	}

	must(t, first.input.Close())
	if err := first.Wait(); err != nil || first.output.Len() > 0 {
		t.Errorf("the first host ended with %v, and printed %q", err, first.output.String())
	}
	must(t, <-opened)
	_, err := second.Temporal.DescribeWorkflowExecution(ctx, "kept", "")
	must(t, errors.Join(err, second.Close(), serve.Close()))
}

func TestReadCreatesNothing(t *testing.T) {
	parent := t.TempDir()
	for _, dir := range []string{parent, filepath.Join(parent, "missing")} {
		if _, err := Open(t.Context(), Config{StateDir: dir, Role: Read}); !errors.Is(err, ErrNoState) {
			t.Errorf("%s: %v", dir, err)
		}
	}
	if made, err := os.ReadDir(parent); err != nil || len(made) > 0 {
		t.Errorf("made %v, %v", made, err)
	}
}

func TestReaderSeesACrashedHostsStateAndMakesWay(t *testing.T) {
	dir := t.TempDir()
	crashed := startProcess(t, dir, Serve)
	before := open(t, Config{StateDir: dir, Role: Read})
	startSleeper(t, before.Temporal, "kept")
	awaitSleep(t, before.Temporal, "kept")
	must(t, before.Close())
	crashed.kill(t)
	if _, err := os.Stat(filepath.Join(dir, "endpoints.json")); err != nil {
		t.Fatalf("the crash left no stale endpoints: %v", err)
	}

	reader, other := open(t, Config{StateDir: dir, Role: Read}), open(t, Config{StateDir: dir, Role: Read})
	_, err := other.Temporal.DescribeWorkflowExecution(patient(t), "kept", "")
	must(t, errors.Join(err, other.Close()))
	if reader.UI() != "" || reader.Served() || hasWorker(t, reader.Temporal) {
		t.Errorf("UI %q, served %t, worker %t", reader.UI(), reader.Served(), hasWorker(t, reader.Temporal))
	}
	must(t, reader.Temporal.SignalWorkflow(patient(t), "kept", "", workflows.SignalWake, nil))

	startProcess(t, dir, Follow)
	must(t, reader.Temporal.GetWorkflow(t.Context(), "kept", "").Get(patient(t), nil))
}

func TestASharedFolderIsRefusedAndLeftOpen(t *testing.T) {
	dir := t.TempDir()
	must(t, os.Chmod(dir, fs.ModeSticky|0o777))
	if _, err := Open(patient(t), Config{StateDir: dir, Role: Follow}); !errors.Is(err, ErrSettings) {
		t.Errorf("got %v", err)
	}
	info, err := os.Stat(dir)
	must(t, err)
	if info.Mode().Perm() != 0o777 {
		t.Errorf("the folder now has mode %s", info.Mode())
	}
}

func TestADamagedDatabaseIsNamedAndKept(t *testing.T) {
	folder := state.Folder(t.TempDir())
	damage := strings.Repeat("not a database", 100)
	must(t, os.WriteFile(folder.Database(), []byte(damage), 0o600))
	_, err := Open(patient(t), Config{StateDir: string(folder), Role: Follow})
	if err == nil || !strings.HasPrefix(err.Error(), "cannot open "+folder.Database()) {
		t.Errorf("got %v", err)
	}
	if data, err := os.ReadFile(folder.Database()); err != nil || string(data) != damage {
		t.Errorf("the file was changed: %v", err)
	}
}

func BenchmarkChildOfFiveActivities(b *testing.B) {
	session := open(b, Config{StateDir: b.TempDir(), Role: Follow})
	startTestWorker(b, session.Temporal)
	b.ResetTimer()
	run, err := session.Temporal.ExecuteWorkflow(b.Context(), client.StartWorkflowOptions{TaskQueue: testQueue}, parent, b.N)
	must(b, err)
	must(b, run.Get(b.Context(), nil))
	b.StopTimer()
}

func BenchmarkStartAndStop(b *testing.B) {
	var starting, stopping time.Duration
	for b.Loop() {
		began := time.Now()
		session := open(b, Config{StateDir: b.TempDir(), Role: Follow})
		starting += time.Since(began)
		startTestWorker(b, session.Temporal)
		run, err := session.Temporal.ExecuteWorkflow(b.Context(), client.StartWorkflowOptions{TaskQueue: testQueue}, fiveSteps)
		must(b, err)
		must(b, run.Get(b.Context(), nil))
		began = time.Now()
		must(b, session.Close())
		stopping += time.Since(began)
	}
	b.ReportMetric(starting.Seconds()/float64(b.N), "s/start")
	b.ReportMetric(stopping.Seconds()/float64(b.N), "s/stop")
}
