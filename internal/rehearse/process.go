package rehearse

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"
)

const (
	sandboxProgram = "poolroll-sandbox"
	// TiedFlag has either program end when its standard input closes. That holds even if this process is killed.
	TiedFlag = "tied"
	// stopTime is how long a program gets to end by itself.
	stopTime = 20 * time.Second
)

// FindSandbox returns the path of poolroll-sandbox.
func FindSandbox() (string, error) {
	self, err := os.Executable()
	if err != nil {
		return "", err
	}
	if path := findBeside(self, sandboxProgram); path != "" {
		return path, nil
	}
	return "", errors.New(sandboxProgram + " is neither beside poolroll nor on PATH. A release archive has both programs; " +
		"in a clone, make bin/" + sandboxProgram + " builds it")
}

// findBeside looks for a program in another's folder, and then on PATH. It returns "" if it is in neither.
func findBeside(other, program string) string {
	for _, name := range []string{filepath.Join(filepath.Dir(other), program), program} {
		if path, err := exec.LookPath(name); err == nil {
			return path
		}
	}
	return ""
}

// process is a program that has only the variables that it was given.
type process struct {
	command *exec.Cmd
	stderr  bytes.Buffer
	// ended is closed once err is set.
	ended chan struct{}
	err   error
}

// start closes the program's input when ctx ends.
func start(ctx context.Context, env []string, stdout io.Writer, program string, args ...string) (*process, error) {
	p := &process{command: exec.CommandContext(ctx, program, args...), ended: make(chan struct{})}
	p.command.Env, p.command.Stdout, p.command.Stderr = env, stdout, &p.stderr
	// In a group of its own it does not see the terminal's Ctrl-C, and so ends in the order that we choose.
	p.command.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	stdin, err := p.command.StdinPipe()
	if err != nil {
		return nil, err
	}
	p.command.Cancel, p.command.WaitDelay = stdin.Close, stopTime
	if err := p.command.Start(); err != nil {
		return nil, err
	}
	go func() {
		p.err = p.command.Wait()
		close(p.ended)
	}()
	return p, nil
}

// failure is for a program that has ended. It has the last of its words.
func (p *process) failure() error {
	const lastLines = 12
	lines := strings.Split(strings.TrimSpace(p.stderr.String()), "\n")
	return fmt.Errorf("%s ended (%s): %s", filepath.Base(p.command.Path), p.command.ProcessState, strings.Join(lines[max(0, len(lines)-lastLines):], "\n"))
}

// ask runs a program that prints JSON.
func ask[T any](ctx context.Context, env []string, program string, args ...string) (answer T, err error) {
	var stdout bytes.Buffer
	p, err := start(ctx, env, &stdout, program, args...)
	if err != nil {
		return answer, err
	}
	if <-p.ended; p.err != nil {
		return answer, p.failure()
	}
	err = json.Unmarshal(stdout.Bytes(), &answer)
	return answer, err
}
