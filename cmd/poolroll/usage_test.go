package main

import (
	"context"
	"fmt"
	"io"
	"strings"
	"testing"
)

func TestASlipIsNamed(t *testing.T) {
	for line, want := range map[string]string{
		"plan fleet.yaml":                              "-f FILE",
		"upgrade fleet.yaml":                           "-f FILE",
		"cleanup fleet.yaml":                           "-f FILE",
		"trigger add fleet.yaml":                       "-f FILE",
		"upgrade -f fleet.yaml --cluster=":             "--cluster is empty",
		"plan -f fleet.yaml --pool=":                   "--pool is empty",
		"rollback spring --cluster=":                   "--cluster is empty",
		"cleanup -f fleet.yaml --yes --pool=":          "--pool is empty",
		"hpa apply -f fleet.yaml hpa.yaml --selector=": "--selector is empty",
		"approve spring --by=":                         "value is empty",
		"init --terraform=":                            "value is empty",
		"init --aws-region=":                           "value is empty",
	} {
		root := newRoot()
		root.SetArgs(strings.Fields(line))
		if err := root.Execute(); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%s: got %v, want %q", line, err, want)
		}
	}
}

func TestOnlyYesAgrees(t *testing.T) {
	for answer, want := range map[string]bool{"y\n": true, "Yes\n": true, "no\n": false, "\n": false, "": false} {
		if got := agrees(t.Context(), strings.NewReader(answer)); got != want {
			t.Errorf("%q: got %t", answer, got)
		}
	}
	silent, _ := io.Pipe()
	interrupted, interrupt := context.WithCancel(t.Context())
	interrupt()
	if agrees(interrupted, silent) {
		t.Error("Ctrl-C agrees")
	}
	if err := silent.Close(); err != nil {
		t.Error(err)
	}
}
