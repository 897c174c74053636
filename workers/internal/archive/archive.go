// Package archive writes each run's report to a folder, where it outlives Temporal's retention.
package archive

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/poolroll/poolroll/internal/control"
	"github.com/poolroll/poolroll/internal/rules/runs"
	"github.com/poolroll/poolroll/internal/view"
)

// Folder has a folder for each upgrade, and in that RUN-STARTED.html and RUN-STARTED.json for each run.
type Folder struct {
	path   string
	client control.Client
}

// Open makes the folder if need be, and fails if it cannot be written.
func Open(path string, client control.Client) (Folder, error) {
	if err := os.MkdirAll(path, 0o750); err != nil {
		return Folder{}, err
	}
	trial, err := os.CreateTemp(path, ".trial")
	if err != nil {
		return Folder{}, err
	}
	return Folder{path, client}, errors.Join(trial.Close(), os.Remove(trial.Name()))
}

// LastRun is the highest number among an upgrade's reports, or 0.
func (f Folder) LastRun(name string) (last int) {
	entries, _ := os.ReadDir(filepath.Join(f.path, name)) // Without them, Temporal's own count stands.
	for _, entry := range entries {
		digits, _, _ := strings.Cut(entry.Name(), "-")
		if number, err := strconv.Atoi(digits); err == nil {
			last = max(last, number)
		}
	}
	return last
}

// Keep writes the report of a run that is about to end so.
func (f Folder) Keep(ctx context.Context, name, runID string, ending runs.Ending) error {
	// A run whose name was refused ends too.
	if !filepath.IsLocal(name) || filepath.Base(name) != name {
		return nil
	}
	history, err := f.client.History(ctx, name)
	if err != nil {
		return err
	}
	i := slices.IndexFunc(history, func(run control.Run) bool { return run.ID == runID })
	if i < 0 {
		return fmt.Errorf("its workflow's ID is not upgrade/%s", name)
	}
	history[i].Status = ending.Ended(history[i].Status)
	if err := f.write(ctx, history[:i+1]); err != nil {
		return err
	}
	// A run that was terminated has written none.
	for ; i > 0 && history[i-1].Terminated; i-- {
		if err := f.write(ctx, history[:i]); err != nil {
			return err
		}
	}
	return nil
}

// write keeps the report of the last run of a history.
func (f Folder) write(ctx context.Context, history []control.Run) error {
	report, err := f.client.Report(ctx, history)
	if err != nil {
		return err
	}
	var page bytes.Buffer
	if err := view.ReportPage(&page, report); err != nil {
		return err
	}
	data, err := json.MarshalIndent(report, "", "  ")
	if err != nil {
		return err
	}
	base := filepath.Join(f.path, report.Name, fmt.Sprintf("%04d-%s", report.Run, report.Started.UTC().Format("20060102T150405Z")))
	if err := os.MkdirAll(filepath.Dir(base), 0o750); err != nil {
		return err
	}
	return errors.Join(writeWhole(base+".html", page.Bytes()), writeWhole(base+".json", append(data, '\n')))
}

// writeWhole leaves no half of a report for a copy job to pick up.
func writeWhole(path string, data []byte) error {
	partial := filepath.Join(filepath.Dir(path), "."+filepath.Base(path))
	if err := os.WriteFile(partial, data, 0o640); err != nil {
		return err
	}
	return os.Rename(partial, path)
}
