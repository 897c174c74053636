// Package e2e tests the built bin/poolroll-sandbox.
package e2e

import (
	"bytes"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
)

const binary = "../../bin/poolroll-sandbox"

// patience is how long any condition may take on a busy machine.
const patience = time.Minute

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(50 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("waited %s for %s", patience, what)
		}
	}
}

func command(t *testing.T, args ...string) *exec.Cmd {
	t.Helper()
	if _, err := os.Stat(binary); err != nil {
		t.Fatalf("%v: run `make build` first", err)
	}
	return exec.CommandContext(t.Context(), binary, args...)
}

// run returns the output and exit status of a command that ends by itself.
func run(t *testing.T, args ...string) (string, int) {
	t.Helper()
	cmd := command(t, args...)
	output, err := cmd.CombinedOutput()
	if !errors.As(err, new(*exec.ExitError)) {
		check(t, err)
	}
	return string(output), cmd.ProcessState.ExitCode()
}

type running struct {
	*exec.Cmd
	output bytes.Buffer
	exited chan struct{}
	err    error
}

// up starts a sandbox and waits until it is ready.
func up(t *testing.T, file, dir string, flags ...string) *running {
	t.Helper()
	r := &running{Cmd: command(t, append([]string{"up", "-f", file, "--dir", dir}, flags...)...), exited: make(chan struct{})}
	r.Stderr = &r.output
	ready := filepath.Join(dir, "ready")
	check(t, os.RemoveAll(ready))
	check(t, r.Start())
	go func() {
		r.err = r.Wait()
		close(r.exited)
	}()
	t.Cleanup(func() { <-r.exited })
	eventually(t, "the ready file", func() bool {
		select {
		case <-r.exited:
			t.Fatalf("the sandbox exited: %v\n%s", r.err, &r.output)
		default:
		}
		_, err := os.Stat(ready)
		return err == nil
	})
	return r
}

func (r *running) stop(t *testing.T, signal syscall.Signal) error {
	t.Helper()
	check(t, r.Process.Signal(signal))
	<-r.exited
	return r.err
}

// children returns the IDs of a control plane's five processes.
func (r *running) children(t *testing.T) []int {
	t.Helper()
	var children []int
	for pid, parent := range liveProcesses(t) {
		if parent == r.Process.Pid {
			children = append(children, pid)
		}
	}
	if len(children) != 5 {
		t.Fatalf("the sandbox has the children %v, want 5", children)
	}
	return children
}

// liveProcesses maps each process that is no zombie to its parent.
func liveProcesses(t *testing.T) map[int]int {
	t.Helper()
	table, err := exec.CommandContext(t.Context(), "ps", "-A", "-o", "pid=,ppid=,stat=").Output()
	check(t, err)
	parents := map[int]int{}
	for line := range strings.Lines(string(table)) {
		if columns := strings.Fields(line); !strings.HasPrefix(columns[2], "Z") {
			pid, err := strconv.Atoi(columns[0])
			check(t, err)
			parents[pid], err = strconv.Atoi(columns[1])
			check(t, err)
		}
	}
	return parents
}

func anyAlive(t *testing.T, pids []int) bool {
	t.Helper()
	live := liveProcesses(t)
	for _, pid := range pids {
		if _, ok := live[pid]; ok {
			return true
		}
	}
	return false
}

func restConfig(t *testing.T, dir string) *rest.Config {
	t.Helper()
	config, err := clientcmd.BuildConfigFromFlags("", filepath.Join(dir, "east.kubeconfig"))
	check(t, err)
	config.QPS = -1
	return config
}
