package e2e

import (
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	enumspb "go.temporal.io/api/enums/v1"
	historypb "go.temporal.io/api/history/v1"
	"go.temporal.io/api/temporalproto"
	"go.temporal.io/sdk/client"
	"google.golang.org/protobuf/reflect/protopath"
	"google.golang.org/protobuf/reflect/protorange"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/poolroll/poolroll/internal/memos"
)

// An archive collects histories that have nothing of this machine in them.
type archive struct {
	t        *testing.T
	temporal client.Client
	// host finds the machine's name in identities, in a sticky task queue's name and in a Lease's description.
	host *regexp.Regexp
	// file finds the folder of an upgrade file, which a run records as its source.
	file    *regexp.Regexp
	private []string
	files   historyFiles
}

func newArchive(w *world, servers endpoints, temporal client.Client, files historyFiles) *archive {
	host, err := os.Hostname()
	check(w.t, err)
	here, err := os.Getwd()
	check(w.t, err)
	return &archive{
		t: w.t, temporal: temporal, files: files,
		host: regexp.MustCompile(fmt.Sprintf(`[\w.-]+@%[1]s\b|^%[1]s:|, on %[1]s\)`, regexp.QuoteMeta(host))),
		file: regexp.MustCompile(regexp.QuoteMeta(filepath.Dir(w.Dir)) + `/\d+/(\w+\.json)\b`),
		private: []string{
			filepath.Dir(w.Dir), filepath.Dir(here) + "/", "@" + host + `"`, servers.NATS, w.RESTConfig("eks").BearerToken, "k8s-aws-v1.",
			w.Variable("AWS_ACCESS_KEY_ID"), w.Variable("AWS_SECRET_ACCESS_KEY"),
		},
	}
}

// save takes a run's history, those of its children, and those of the runs that it continued in.
func (a *archive) save(story, workflowID, runID string) {
	var saved historypb.History
	for pages := a.temporal.GetWorkflowHistory(a.t.Context(), workflowID, runID, false, enumspb.HISTORY_EVENT_FILTER_TYPE_ALL_EVENT); pages.HasNext(); {
		event, err := pages.Next()
		check(a.t, err)
		saved.Events = append(saved.Events, event)
		if child := event.GetChildWorkflowExecutionStartedEventAttributes().GetWorkflowExecution(); child != nil {
			a.save(story, child.GetWorkflowId(), child.GetRunId())
		}
	}
	check(a.t, protorange.Range(saved.ProtoReflect(), a.scrubField))
	text, err := temporalproto.CustomJSONMarshalOptions{}.Marshal(&saved)
	check(a.t, err)
	var packed bytes.Buffer
	packer := gzip.NewWriter(&packed)
	_, err = packer.Write(text)
	check(a.t, errors.Join(err, packer.Close()))

	kind := strings.ToLower(saved.Events[0].GetWorkflowExecutionStartedEventAttributes().GetWorkflowType().GetName())
	name := fmt.Sprintf("%s-%s.json.gz", story, kind)
	for n := 2; a.files[name] != nil; n++ {
		name = fmt.Sprintf("%s-%s-%d.json.gz", story, kind, n)
	}
	a.files[name] = packed.Bytes()
	if next := saved.Events[len(saved.Events)-1].GetWorkflowExecutionContinuedAsNewEventAttributes(); next != nil {
		a.save(story, workflowID, next.GetNewExecutionRunId())
	}
}

// saveFromTheStart saves a workflow from its first run on.
func (a *archive) saveFromTheStart(story, workflowID string) {
	latest, err := memos.Describe(a.t.Context(), a.temporal, workflowID, "")
	check(a.t, err)
	a.save(story, workflowID, latest.GetWorkflowExecutionInfo().GetFirstRunId())
}

// scrubField works on the message, since JSON would hide a payload in base64.
func (a *archive) scrubField(at protopath.Values) error {
	last := at.Index(-1)
	if last.Step.Kind() != protopath.FieldAccessStep {
		return nil
	}
	switch value := last.Value.Interface().(type) {
	case string:
		at.Index(-2).Value.Message().Set(last.Step.FieldDescriptor(), protoreflect.ValueOfString(a.scrub(value)))
	case []byte:
		at.Index(-2).Value.Message().Set(last.Step.FieldDescriptor(), protoreflect.ValueOfBytes([]byte(a.scrub(string(value)))))
	}
	return nil
}

func (a *archive) scrub(text string) string {
	text = a.file.ReplaceAllString(text, "$1")
	text = a.host.ReplaceAllStringFunc(text, func(found string) string {
		switch {
		case strings.HasSuffix(found, ":"):
			return "example:"
		case strings.HasSuffix(found, ")"):
			return ", on example)"
		}
		return "someone@example"
	})
	if slices.ContainsFunc(a.private, func(private string) bool { return strings.Contains(text, private) }) {
		a.t.Fatalf("promise 8: a history holds a credential, or a path or name of this machine: %s", text)
	}
	return text
}

// historyFiles are gzipped histories by their files' names.
type historyFiles map[string][]byte

// replace puts the files in place of a folder's histories.
func (files historyFiles) replace(dir string) error {
	old, err := filepath.Glob(filepath.Join(dir, "*.json.gz"))
	if err = errors.Join(err, os.MkdirAll(filepath.Clean(dir), 0o755)); err != nil {
		return err
	}
	for _, path := range old {
		err = errors.Join(err, os.Remove(path))
	}
	for name, packed := range files {
		err = errors.Join(err, os.WriteFile(filepath.Join(dir, name), packed, 0o644))
	}
	return err
}

// refuseFrozen knows a release's folder by its list of digests, since a name can be spelled in many ways.
func refuseFrozen(dir string) error {
	_, err := os.Stat(filepath.Join(dir, "SHA256SUMS"))
	switch {
	case err == nil:
		return fmt.Errorf("%s holds the histories of a release, which never change; record into another folder", dir)
	case errors.Is(err, fs.ErrNotExist):
		return nil
	}
	return err
}
