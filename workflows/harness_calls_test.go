package workflows

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
	"sync"
	"time"

	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/worker"
	"go.temporal.io/sdk/workflow"

	"github.com/poolroll/poolroll/internal/rules/spec"
	"github.com/poolroll/poolroll/workflows/internal/protocol"
)

// call is an activity, child, signal or cancel that a workflow sent.
type call struct {
	name string
	// args begin with the workflow's ID, for a signal or a cancel.
	args []any
	// text is the name, and then the arguments in JSON.
	text string
	at   time.Duration
}

func (c call) String() string { return fmt.Sprintf("%s at %s", c.text, c.at) }

// matches takes a pattern of a call's name and then pieces of its text, with spaces between.
func (c call) matches(pattern string) bool {
	words := strings.Fields(pattern)
	return c.name == words[0] && !slices.ContainsFunc(words, func(word string) bool { return !strings.Contains(c.text, word) })
}

// signatures are the types of the arguments of every call that a workflow can make, by its name.
var signatures = sync.OnceValue(func() map[string][]reflect.Type {
	id := reflect.TypeFor[string]()
	order := reflect.TypeFor[Order]()
	registry := signatureRegistry{signatures: map[string][]reflect.Type{
		SignalPause:               {id, order},
		SignalResume:              {id, order},
		SignalSkipSoak:            {id, order},
		SignalEvent:               {id, reflect.TypeFor[spec.Event]()},
		SignalSet:                 {id, reflect.TypeFor[SetOrder]()},
		SignalRetryNode:           {id, order},
		SignalForceNode:           {id, order},
		protocol.SignalStuck:      {id, reflect.TypeFor[protocol.StuckReport]()},
		protocol.SignalNodeOrder:  {id, reflect.TypeFor[protocol.RoutedOrder]()},
		protocol.SignalAnswer:     {id, reflect.TypeFor[protocol.Answer]()},
		protocol.SignalSkip:       {id},
		protocol.SignalPoolFailed: {id},
		protocol.SignalPermit:     {id, reflect.TypeFor[protocol.PermitAnswer]()},
		protocol.SignalNodeReport: {id, reflect.TypeFor[protocol.NodeReport]()},
		protocol.SignalRemoval:    {id, reflect.TypeFor[protocol.Removal]()},
		// The harness's own words for a cancel, and for a delayed signal's arrival.
		"cancel":  {id},
		"arrived": {id},
	}}
	Register(registry, nil)
	return registry.signatures
})

// signatureRegistry learns the workflows and activities that a worker gets.
type signatureRegistry struct {
	worker.Registry
	signatures map[string][]reflect.Type
}

func (r signatureRegistry) RegisterWorkflowWithOptions(run any, options workflow.RegisterOptions) {
	r.signatures[options.Name] = slices.Collect(reflect.TypeOf(run).Ins())
}

func (r signatureRegistry) RegisterActivityWithOptions(activities any, _ activity.RegisterOptions) {
	for method := range reflect.TypeOf(activities).Methods() {
		r.signatures[method.Name] = slices.Collect(method.Type.Ins())
	}
}

// mustKnow fails the test if a pattern begins with a name that no call can have.
func (h *harness) mustKnow(pattern string) {
	h.t.Helper()
	name := strings.Fields(pattern)[0]
	if signatures()[name] == nil {
		h.t.Errorf("%q is no activity, workflow or signal", name)
	}
}

func (h *harness) find(pattern string) []call {
	h.t.Helper()
	h.mustKnow(pattern)
	h.mu.Lock()
	defer h.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(h.calls), func(c call) bool { return !c.matches(pattern) })
}

func (h *harness) wantInOrder(patterns ...string) {
	h.t.Helper()
	rest := h.calls
	for _, pattern := range patterns {
		i := slices.IndexFunc(rest, func(c call) bool { return c.matches(pattern) })
		if i < 0 {
			h.t.Fatalf("no %s in its place; the workflow ended with %v", pattern, h.GetWorkflowError())
		}
		rest = rest[i+1:]
	}
}

// wantCount takes only a name for a count of zero, since a misspelt piece of text would match nothing too.
func (h *harness) wantCount(pattern string, want int) {
	h.t.Helper()
	if want == 0 && len(strings.Fields(pattern)) > 1 {
		h.t.Errorf("nothing vouches for the words of %s; use wantNone", pattern)
	}
	if got := h.find(pattern); len(got) != want {
		h.t.Errorf("got %d of %s, want %d: %v", len(got), pattern, want, got)
	}
}

// wantNone wants no call of this name with an argument that is unwanted.
func wantNone[T any](h *harness, name string, unwanted func(T) bool) {
	h.t.Helper()
	if kind := reflect.TypeFor[T](); !slices.Contains(signatures()[name], kind) {
		h.t.Errorf("%q is no call that takes a %s", name, kind)
	}
	for _, c := range h.find(name) {
		for _, arg := range c.args {
			if typed, ok := arg.(T); ok && unwanted(typed) {
				h.t.Errorf("got the unwanted %s", c)
			}
		}
	}
}

// wantFirstAt allows some seconds, since the clock runs while an activity does.
func (h *harness) wantFirstAt(pattern string, want time.Duration) {
	h.t.Helper()
	if got := h.find(pattern); len(got) == 0 || got[0].at < want || got[0].at > want+5*time.Second {
		h.t.Errorf("want the first %s at %s, got %v", pattern, want, got)
	}
}
