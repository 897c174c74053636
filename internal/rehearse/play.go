package rehearse

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"os"
	"path/filepath"
	"time"

	"github.com/poolroll/poolroll/internal/rules/rehearsal"
	"github.com/poolroll/poolroll/internal/rules/runs"
	"github.com/poolroll/poolroll/internal/rules/spec"
)

// Play is one rehearsal of a saved script.
type Play struct {
	// Sandbox is the program's path.
	Sandbox string
	Copies  Folder
	Script  rehearsal.Script
	Tempo   rehearsal.Tempo
	// Progress gets each status of the rehearsed run.
	Progress func(runs.Status)

	// work holds all that the sandbox and the rehearsed run write, and is their home.
	work Folder
}

// Run returns once every process that it started has ended.
func (p Play) Run(ctx context.Context) (result rehearsal.Result, report runs.Report, err error) {
	work, err := os.MkdirTemp("", "poolroll-rehearsal-")
	if err != nil {
		return result, report, err
	}
	p.work = Folder(work)
	defer func() { err = errors.Join(err, os.RemoveAll(work)) }()

	ctx, stop := context.WithCancel(ctx)
	defer stop()
	sandbox, err := p.startSandbox(ctx)
	if err != nil {
		return result, report, err
	}
	go func() {
		<-sandbox.ended
		stop()
	}()
	report, record, err := p.perform(ctx)
	crashed := hasEnded(sandbox) && !errors.Is(sandbox.err, context.Canceled)
	stop()
	<-sandbox.ended
	if crashed {
		err = sandbox.failure()
	}
	if err != nil {
		return result, report, err
	}
	result, report = rehearsal.Judge(p.Script, p.Tempo, report, record)
	return result, report, nil
}

func hasEnded(p *process) bool {
	select {
	case <-p.ended:
		return true
	default:
		return false
	}
}

func (p Play) sandboxPath(names ...string) string {
	return filepath.Join(append([]string{p.work.path("sandbox")}, names...)...)
}

func (p Play) home() []string { return []string{"HOME=" + string(p.work), "TMPDIR=" + string(p.work)} }

func (p Play) startSandbox(ctx context.Context) (*process, error) {
	copies, err := filepath.Abs(string(p.Copies))
	if err != nil {
		return nil, err
	}
	file := p.Tempo.SandboxFile(p.Script)
	for i := range file.Clusters {
		file.Clusters[i].Copy = Folder(copies).path(file.Clusters[i].Copy)
	}
	if err := writeJSON(p.work.path(sandboxFile), file); err != nil {
		return nil, err
	}
	// It looks for poolroll-karpenter on PATH.
	env := append(p.home(), "PATH="+os.Getenv("PATH"))
	return start(ctx, env, nil, p.Sandbox, "up", "--file", p.work.path(sandboxFile), "--dir", p.sandboxPath(), "--heartbeat-factor", "20", "--"+TiedFlag)
}

// perform runs this very program on the sandbox.
func (p Play) perform(ctx context.Context) (report runs.Report, record rehearsal.Record, err error) {
	self, err := os.Executable()
	if err != nil {
		return report, record, err
	}
	if err := p.awaitSandbox(ctx); err != nil {
		return report, record, err
	}
	env, err := p.environment()
	if err != nil {
		return report, record, err
	}
	last, err := p.upgrade(ctx, self, env)
	if err != nil {
		return report, record, err
	}
	if record, err = ask[rehearsal.Record](ctx, p.home(), p.Sandbox, "record", "--dir", p.sandboxPath()); err != nil || last.Started.IsZero() {
		return runs.Report{Status: last}, record, err
	}
	ended := time.Now()
	report, err = ask[runs.Report](ctx, env, self, "report", last.Name, "--output", "json", "--"+TiedFlag)
	report.At = cmp.Or(report.Ended, ended)
	return report, record, err
}

func (p Play) awaitSandbox(ctx context.Context) error {
	for {
		if _, err := os.Stat(p.sandboxPath("ready")); err == nil {
			return nil
		}
		select {
		case <-time.After(50 * time.Millisecond):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// environment has nothing of this process's: no credential, server, receiver or proxy, and no PATH to a cloud's CLI.
func (p Play) environment() ([]string, error) {
	var variables map[string]string
	if err := readJSON(p.sandboxPath("env.json"), &variables); err != nil {
		return nil, err
	}
	env := append(p.home(), "POOLROLL_STATE_DIR="+p.work.path("state"), "POOLROLL_BY=a rehearsal", "GOGC=200")
	for name, value := range variables {
		env = append(env, name+"="+value)
	}
	return env, nil
}

// upgrade returns the run's last status. The real plan has had its say on blockers, with facts that the copy lacks.
func (p Play) upgrade(ctx context.Context, self string, env []string) (last runs.Status, err error) {
	locations, err := p.locations()
	if err != nil {
		return last, err
	}
	file := p.work.path("upgrade.json")
	if err := writeJSON(file, p.Tempo.UpgradeFile(p.Script, locations)); err != nil {
		return last, err
	}
	lines, stdout := io.Pipe()
	run, err := start(ctx, env, stdout, self, "upgrade", "--file", file, "--output", "json", "--ignore-blockers", "--no-wait", "--"+TiedFlag)
	if err != nil {
		return last, err
	}
	go func() {
		<-run.ended
		_ = stdout.Close() // It never fails.
	}()
	for decoder := json.NewDecoder(lines); err == nil; {
		var status runs.Status
		if err = decoder.Decode(&status); status.Name != "" {
			last = status
			p.Progress(status)
		}
	}
	_ = lines.Close() // It never fails.
	<-run.ended
	if last.Name == "" || !last.Phase.Ended() && last.AwaitsPerson == "" || ctx.Err() != nil {
		return last, cmp.Or(ctx.Err(), run.failure())
	}
	return last, nil
}

func (p Play) locations() (locations []spec.Location, err error) {
	text, err := os.ReadFile(p.sandboxPath("fleet.yaml"))
	if err != nil {
		return nil, err
	}
	fleet, err := spec.Parse("the sandbox's fleet.yaml", bytes.NewReader(text))
	for _, cluster := range fleet.Clusters {
		locations = append(locations, cluster.Location)
	}
	return locations, err
}
