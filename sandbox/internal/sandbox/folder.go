package sandbox

import (
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"syscall"
)

// folder is the sandbox's --dir. It may hold the user's files too, so only named files are deleted.
type folder string

func (f folder) path(names ...string) string {
	return filepath.Join(append([]string{string(f)}, names...)...)
}

func (f folder) env() string                      { return f.path("env") }
func (f folder) envJSON() string                  { return f.path("env.json") }
func (f folder) fleet() string                    { return f.path("fleet.yaml") }
func (f folder) ready() string                    { return f.path("ready") }
func (f folder) ca() string                       { return f.path("ca.pem") }
func (f folder) log() string                      { return f.path("clouds.log") }
func (f folder) kubeconfig(cluster string) string { return f.path(cluster + ".kubeconfig") }
func (f folder) private() string                  { return f.path("sandbox.d") }
func (f folder) control() string                  { return f.path("sandbox.d", "control.url") }
func (f folder) cluster(name string) string       { return f.path("sandbox.d", name) }

// claim locks the folder, clears what an earlier sandbox left in it, and opens the log.
func (s *sandbox) claim(dir string) error {
	dir, err := filepath.Abs(dir)
	if err != nil {
		return err
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	lock, err := os.Open(dir)
	if err != nil {
		return err
	}
	s.closers = append(s.closers, lock.Close)
	err = syscall.Flock(int(lock.Fd()), syscall.LOCK_EX|syscall.LOCK_NB)
	if errors.Is(err, syscall.EWOULDBLOCK) {
		return fmt.Errorf("a sandbox is running in %s: stop it or choose another folder", dir)
	}
	if err != nil {
		return fmt.Errorf("lock %s: %w", dir, err)
	}
	s.dir = folder(dir)
	if err := s.checkInputsSurvive(); err != nil {
		return err
	}
	if err := s.dir.clear(); err != nil {
		return err
	}
	log, err := os.Create(s.dir.log())
	if err != nil {
		return err
	}
	s.closers = append(s.closers, log.Close)
	s.log = slog.New(slog.NewTextHandler(log, nil))
	return nil
}

// checkInputsSurvive refuses the easy mistake of naming one's own file DIR/fleet.yaml.
func (s *sandbox) checkInputsSurvive() error {
	output, err := os.Stat(s.dir.fleet())
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	inputs := []string{s.file}
	for _, c := range s.clusters {
		inputs = append(inputs, c.spec.Manifests...)
	}
	for _, name := range inputs {
		if input, err := os.Stat(name); err == nil && os.SameFile(input, output) {
			return fmt.Errorf("the sandbox would overwrite %s: rename it or choose another folder", name)
		}
	}
	return nil
}

func (f folder) clear() error {
	if err := removeFile(f.ready()); err != nil {
		return err
	}
	earlier, err := os.ReadDir(f.private())
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	for _, cluster := range earlier {
		if err := removeFile(f.kubeconfig(cluster.Name())); err != nil {
			return err
		}
	}
	return os.RemoveAll(f.private())
}

func removeFile(path string) error {
	if err := os.Remove(path); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

func writeFile(path string, content []byte) error { return os.WriteFile(path, content, 0o600) }
