package main

import (
	"fmt"
	"io"
	"net/rpc"
	"net/rpc/jsonrpc"
	"os"
)

// sandbox is the parent process, which plays the cloud. It answers on stdin the calls made on stdout.
type sandbox struct{ calls *rpc.Client }

func dialSandbox() sandbox { return sandbox{jsonrpc.NewClient(pipes{os.Stdout})} }

type pipes struct{ io.WriteCloser }

// Read ends the process when stdin closes, which it does however the sandbox dies.
func (pipes) Read(into []byte) (int, error) {
	n, err := os.Stdin.Read(into)
	if err != nil {
		fmt.Fprintln(os.Stderr, "the sandbox is gone; read error:", err)
		os.Exit(1)
	}
	return n, nil
}

func (s sandbox) seed() (Seed, error) { return call[Seed](s, "Seed", struct{}{}) }

// launch returns the machine that the order's NodeClaim has already, if there is one.
func (s sandbox) launch(order Order) (Launch, error) { return call[Launch](s, "Launch", order) }

func (s sandbox) list() ([]Machine, error) { return call[[]Machine](s, "List", struct{}{}) }

// terminate may be repeated, and reports whether the machine is still there.
func (s sandbox) terminate(providerID string) (bool, error) {
	return call[bool](s, "Terminate", providerID)
}

func call[Reply any](s sandbox, method string, request any) (Reply, error) {
	var reply Reply
	if err := s.calls.Call("Cloud."+method, request, &reply); err != nil {
		return reply, fmt.Errorf("call the sandbox's %s: %w", method, err)
	}
	return reply, nil
}
