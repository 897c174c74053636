package controlplane

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
)

// ComponentVariable tells a child of the sandbox binary which program to be.
const ComponentVariable = "POOLROLL_SANDBOX_COMPONENT"

// DeprecatedAPIsVariable gives the API server a list of spec.DeprecatedAPI, in JSON, to count as requested.
const DeprecatedAPIsVariable = "POOLROLL_SANDBOX_DEPRECATED_APIS"

// The programs of a control plane.
const (
	Etcd              = "etcd"
	APIServer         = "kube-apiserver"
	ControllerManager = "kube-controller-manager"
	Scheduler         = "kube-scheduler"
	Kwok              = "kwok"
)

// runChild runs a component that this binary holds.
func (p *Plane) runChild(ctx context.Context, name string, args []string, env ...string) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	child := exec.CommandContext(ctx, self, args...)
	child.Args[0] = "poolroll-sandbox:" + name
	child.Env = append([]string{ComponentVariable + "=" + name}, env...)
	// The child exits when this pipe closes.
	if _, err := child.StdinPipe(); err != nil {
		return err
	}
	return p.supervise(ctx, name, child)
}

// RunAddOn runs another program as an administrator of the cluster, until ctx ends or it fails.
// serve reads its stdout and writes its stdin. The program must exit when its stdin closes.
func (p *Plane) RunAddOn(ctx context.Context, name, path string, serve func(io.ReadWriteCloser)) error {
	child := exec.CommandContext(ctx, path)
	child.Env = []string{"KUBECONFIG=" + kubeconfigFile}
	stdin, err := child.StdinPipe()
	if err != nil {
		return err
	}
	stdout, err := child.StdoutPipe()
	if err != nil {
		return err
	}
	go serve(struct {
		io.Reader
		io.WriteCloser
	}{stdout, stdin})
	return p.supervise(ctx, name, child)
}

// supervise runs a child until ctx ends, and then kills it: its data is of no further use.
func (p *Plane) supervise(ctx context.Context, name string, child *exec.Cmd) (err error) {
	log, err := os.OpenFile(filepath.Join(p.Dir, name+".log"), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, log.Close()) }()

	child.Dir, child.Stderr = p.Dir, log
	if child.Stdout == nil {
		child.Stdout = log
	}
	// The user's ETCD_*, KWOK_* and ~/.kwok must not reach it. GOGC trades memory for CPU.
	child.Env = append(child.Env, "HOME="+p.Dir, "GOGC=200")
	// In a group of its own it does not see the terminal's Ctrl-C, which would look like a crash.
	child.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	err = child.Run()
	if ctx.Err() != nil {
		return nil
	}
	if err == nil {
		err = errors.New("exit status 0")
	}
	return fmt.Errorf("%s stopped (%w); %s ends:\n%s", name, err, log.Name(), tail(log.Name()))
}

func tail(path string) string {
	text, err := os.ReadFile(path)
	if err != nil {
		return err.Error()
	}
	lines := strings.Split(strings.TrimSpace(string(text)), "\n")
	return strings.Join(lines[max(0, len(lines)-8):], "\n")
}
