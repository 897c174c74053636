// Package rehearse keeps the copies of a rehearsal, and plays them in a sandbox.
package rehearse

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/poolroll/poolroll/internal/rules/rehearsal"
)

// The files of a Folder, beside one for each cluster.
const (
	scriptFile  = "rehearsal.json"
	sandboxFile = "sandbox.json"
	reportFile  = "report.html"
)

// Folder holds a script and its copies.
type Folder string

func (f Folder) path(name string) string { return filepath.Join(string(f), name) }

// Report is where the report of its rehearsal goes.
func (f Folder) Report() string { return f.path(reportFile) }

// Claim makes the folder, and refuses one that holds anything but an earlier rehearsal.
func (f Folder) Claim() error {
	if err := os.MkdirAll(string(f), 0o700); err != nil {
		return err
	}
	entries, err := os.ReadDir(string(f))
	if _, missing := os.Stat(f.path(scriptFile)); err == nil && len(entries) > 0 && missing != nil {
		return fmt.Errorf("%s has other files in it; name a new or empty folder", f)
	}
	return err
}

// Save replaces an earlier rehearsal, so that nothing of another cluster stays behind.
func (f Folder) Save(script rehearsal.Script, copies []rehearsal.Copy, tempo rehearsal.Tempo) error {
	earlier, err := fs.Glob(os.DirFS(string(f)), "cluster-[0-9].json")
	if err != nil {
		return err
	}
	for _, name := range append(earlier, reportFile) {
		if err := os.Remove(f.path(name)); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	errs := []error{writeJSON(f.path(scriptFile), script), writeJSON(f.path(sandboxFile), tempo.SandboxFile(script))}
	for i, cluster := range script.Sandbox {
		errs = append(errs, writeJSON(f.path(cluster.Copy), copies[i]))
	}
	return errors.Join(errs...)
}

// Load reads the script, and sees that its copies are whole. The sandbox reads those.
func (f Folder) Load() (script rehearsal.Script, err error) {
	err = readJSON(f.path(scriptFile), &script)
	if errors.Is(err, fs.ErrNotExist) {
		return script, fmt.Errorf("%s has no %s; name a folder that poolroll rehearse --save has written", f, scriptFile)
	}
	if err == nil {
		err = script.Check()
	}
	if err != nil {
		return script, fmt.Errorf("%s: %w", f.path(scriptFile), err)
	}
	for _, cluster := range script.Sandbox {
		if err := readJSON(f.path(cluster.Copy), new(struct{})); err != nil {
			return script, fmt.Errorf("cannot read %s: %w; save it again", f.path(cluster.Copy), err)
		}
	}
	return script, nil
}

func writeJSON[T any](path string, value T) error {
	text, err := json.MarshalIndent(value, "", " ")
	if err != nil {
		return err
	}
	return os.WriteFile(path, append(text, '\n'), 0o600)
}

func readJSON[T any](path string, into *T) error {
	text, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	return json.Unmarshal(text, into)
}
