package e2e

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"go.temporal.io/sdk/client"

	"github.com/poolroll/poolroll/fleet"
	"github.com/poolroll/poolroll/internal/testkit/sandboxtest"
)

// installation runs poolroll on one state folder, with nothing of the tester's
// own environment.
type installation struct {
	t *testing.T
	// binary is a program in bin/.
	binary   string
	stateDir string
	env      []string
	// quiet keeps a process's output out of a failed test's log.
	quiet bool
}

func newInstallation(t *testing.T, env ...string) installation {
	home := t.TempDir()
	stateDir := filepath.Join(home, "state")
	// GOGC trades memory for the processor's time, which is what the suite is short of.
	own := []string{"HOME=" + home, "POOLROLL_STATE_DIR=" + stateDir, "GOGC=300"}
	return installation{t: t, binary: "poolroll", stateDir: stateDir, env: append(own, env...)}
}

// with returns the installation with more variables, which win.
func (in installation) with(env ...string) installation {
	in.env = slices.Concat(in.env, env)
	return in
}

func (in installation) run(args ...string) result {
	in.t.Helper()
	return in.start(args...).wait()
}

func (in installation) status(name string) fleet.Status {
	in.t.Helper()
	var status fleet.Status
	check(in.t, json.Unmarshal([]byte(in.run("status", name, "-o", "json").expect(0).stdout), &status))
	return status
}

// endpoints are the Contract's endpoints.json.
type endpoints struct{ Temporal, UI, NATS, Webhook string }

// serve starts poolroll serve, and returns once it is ready.
func (in installation) serve(flags ...string) (*process, endpoints) {
	in.t.Helper()
	server := in.start(append([]string{"serve"}, flags...)...)
	server.awaitOutput("Ready.")
	var found endpoints
	check(in.t, json.Unmarshal([]byte(readFile(in.t, filepath.Join(in.stateDir, "endpoints.json"))), &found))
	return server, found
}

func (e endpoints) temporalAddress(t *testing.T) string {
	t.Helper()
	address, err := url.Parse(e.Temporal)
	check(t, err)
	return address.Host
}

func (e endpoints) dial(t *testing.T) client.Client {
	t.Helper()
	temporal, err := client.DialContext(t.Context(), client.Options{HostPort: e.temporalAddress(t)})
	check(t, err)
	t.Cleanup(temporal.Close)
	return temporal
}

// process is a running poolroll.
type process struct {
	t              *testing.T
	command        *exec.Cmd
	stdout, stderr lockedBuffer
	ended          chan struct{}
}

func (in installation) start(args ...string) *process {
	in.t.Helper()
	p := &process{t: in.t, command: exec.Command(sandboxtest.Binary(in.t, in.binary), args...), ended: make(chan struct{})}
	p.command.Env, p.command.Stdout, p.command.Stderr = in.env, &p.stdout, &p.stderr
	check(in.t, p.command.Start())
	go func() {
		defer close(p.ended)
		_ = p.command.Wait() // The exit status is read from ProcessState.
	}()
	in.t.Cleanup(func() {
		p.kill()
		if in.t.Failed() && !in.quiet || os.Getenv("POOLROLL_TEST_OUTPUT") != "" {
			in.t.Logf("%s %s\n%s", in.binary, strings.Join(args, " "), p.output())
		}
	})
	return p
}

func (p *process) output() string { return p.stdout.String() + p.stderr.String() }

func (p *process) signal(signal syscall.Signal) {
	if err := p.command.Process.Signal(signal); err != nil && !errors.Is(err, os.ErrProcessDone) {
		p.t.Error(err)
	}
}

func (p *process) awaitOutput(text string) {
	p.t.Helper()
	eventually(p.t, "poolroll prints "+text, func(context.Context) (bool, error) {
		ended := p.hasEnded()
		printed := strings.Contains(p.output(), text)
		if ended && !printed {
			return false, errors.New("it has exited")
		}
		return printed, nil
	})
}

// wait gives up only on a process that has gone quiet, since a long roll on a busy machine is no fault.
func (p *process) wait() result {
	p.t.Helper()
	for !p.hasEnded() {
		printed := p.stdout.String()
		select {
		case <-p.ended:
		case <-time.After(patience):
			if p.stdout.String() == printed {
				p.t.Fatalf("poolroll %v has printed nothing for %s", p.command.Args[1:], patience)
			}
		}
	}
	return result{p.t, p.command.ProcessState.ExitCode(), p.stdout.String(), p.stderr.String()}
}

type result struct {
	t              *testing.T
	status         int
	stdout, stderr string
}

// expect checks the exit status, and that the output has each of these texts.
func (r result) expect(status int, texts ...string) result {
	r.t.Helper()
	if r.status != status {
		r.t.Fatalf("exit status %d, want %d", r.status, status)
	}
	for _, text := range texts {
		if !strings.Contains(r.stdout+r.stderr, text) {
			r.t.Errorf("the output lacks %q", text)
		}
	}
	return r
}

type lockedBuffer struct {
	mu     sync.Mutex
	buffer bytes.Buffer
}

func (b *lockedBuffer) Write(data []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buffer.Write(data)
}

func (b *lockedBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buffer.String()
}

// kill returns once the process is dead.
func (p *process) kill() {
	p.signal(syscall.SIGKILL)
	<-p.ended
}

func (p *process) hasEnded() bool {
	select {
	case <-p.ended:
		return true
	default:
		return false
	}
}
