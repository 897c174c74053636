package view

import (
	"encoding/json"
	"io"
	"reflect"

	"github.com/poolroll/poolroll/internal/rules/runs"
)

// JSONLines writes a run's status on one line whenever it changes.
type JSONLines struct {
	out     io.Writer
	notices *Progress
	shown   runs.Status
}

// NewJSONLines returns a display that writes what is not JSON to another stream.
func NewJSONLines(out, words io.Writer) *JSONLines {
	return &JSONLines{out: out, notices: NewProgress(words)}
}

// ShowsPermits is false.
func (*JSONLines) ShowsPermits() bool { return false }

// Close does nothing: the lines stay.
func (*JSONLines) Close() {}

// Show writes a status that is new.
func (j *JSONLines) Show(scene Scene) {
	j.notices.Notice(scene.Notice, scene.Now)
	if scene.Status.Name != "" && !reflect.DeepEqual(scene.Status, j.shown) {
		j.shown = scene.Status
		JSONLine(j.out, scene.Status)
	}
}

// JSONLine writes one object on one line.
func JSONLine[T any](out io.Writer, value T) {
	_ = json.NewEncoder(out).Encode(value) // As with any other output, a failed write leaves nowhere to report it.
}
