package e2e

import (
	"context"
	"database/sql"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"go.temporal.io/sdk/client"
	_ "modernc.org/sqlite"

	"github.com/poolroll/poolroll/internal/testkit/sandboxtest"
	"github.com/poolroll/poolroll/workflows"
)

func (in installation) path(name string) string { return filepath.Join(in.stateDir, name) }

// newUsedInstallation has a state folder with a workflow in it, and no host.
func newUsedInstallation(t *testing.T) installation {
	in := newInstallation(t)
	in.run("pause", "--all").expect(0)
	return in
}

func TestASuspendedHostIsNamed(t *testing.T) {
	t.Parallel()
	in := newInstallation(t)
	server, _ := in.serve()
	server.signal(syscall.SIGSTOP)
	var commands []*process
	for _, command := range []string{"status", "cancel some", "pause --all", "serve"} {
		commands = append(commands, in.start(strings.Fields(command)...))
	}
	for _, command := range commands {
		command.wait().expect(1, "is suspended", in.stateDir, fmt.Sprint("kill -CONT ", server.command.Process.Pid))
	}
	server.signal(syscall.SIGCONT)
	if strings.Contains(in.run("limits").expect(0).stdout, "paused") {
		t.Error("the pause that failed took effect")
	}
}

// A reader has the database and no worker, so a command that would host waits for it and makes no call.
func TestASuspendedReaderIsNamed(t *testing.T) {
	t.Parallel()
	in := newInstallation(t)
	server, servers := in.serve()
	_, err := servers.dial(t).ExecuteWorkflow(t.Context(), client.StartWorkflowOptions{ID: workflows.UpgradeID("idle"), TaskQueue: "nobody"}, "Upgrade")
	check(t, err)
	server.kill()
	reader := in.start("status", "idle", "--watch")
	eventually(t, "the reader has the database", func(context.Context) (bool, error) {
		_, err := os.Stat(in.path("reader.json"))
		return err == nil, nil
	})
	reader.signal(syscall.SIGSTOP)
	in.run("pause", "--all").expect(1, "is suspended", fmt.Sprint("kill -CONT ", reader.command.Process.Pid))
}

func TestADiskThatCannotBeWrittenIsNamed(t *testing.T) {
	t.Parallel()
	in := newInstallation(t)
	check(t, os.Mkdir(in.stateDir, 0o700))
	// It is smaller than the sum of the streams' limits, which must not matter.
	if err := syscall.Mount("tmpfs", in.stateDir, "tmpfs", 0, "size=16m,mode=700"); err != nil {
		t.Skip("cannot make a small disk:", err)
	}
	t.Cleanup(func() { check(t, syscall.Unmount(in.stateDir, syscall.MNT_DETACH)) })
	fill := func() {
		if os.WriteFile(in.path("filler"), make([]byte, 16<<20), 0o600) == nil {
			t.Fatal("the disk is not full")
		}
	}
	server, _ := in.serve()
	in.run("pause", "--all").expect(0)

	fill()
	in.run("resume", "--all").expect(1, in.stateDir, "is full", "free some space")
	server.kill()
	in.run("status").expect(1, in.stateDir, "is full", "free some space")
	check(t, os.Remove(in.path("filler")))

	check(t, syscall.Mount("", in.stateDir, "", syscall.MS_REMOUNT|syscall.MS_BIND|syscall.MS_RDONLY, ""))
	in.run("status").expect(2, in.stateDir, "read-only", "copy")
	check(t, syscall.Mount("", in.stateDir, "", syscall.MS_REMOUNT|syscall.MS_BIND, ""))
	in.run("limits").expect(0, "paused")
}

func TestAnotherUsersStateIsNamed(t *testing.T) {
	t.Parallel()
	if os.Geteuid() != 0 {
		t.Skip("only root can act as a second account")
	}
	in := newUsedInstallation(t)
	check(t, filepath.WalkDir(in.stateDir, func(path string, _ fs.DirEntry, _ error) error { return os.Chown(path, stranger, stranger) }))
	// Files that root made here would lock the owner out.
	in.run("pause", "--all").expect(2, in.stateDir, fmt.Sprint("belongs to user ", stranger))

	// That is what an earlier release did under sudo.
	check(t, os.Chown(in.path("temporal.db-wal"), 0, 0))
	home := filepath.Dir(in.stateDir)
	check(t, os.Chmod(home, 0o711))
	check(t, os.Chmod(filepath.Dir(home), 0o711))
	// The path of the binary may be closed to the stranger.
	binary, err := os.Open(sandboxtest.Binary(t, in.binary))
	check(t, err)
	status := exec.CommandContext(t.Context(), "/proc/self/fd/3", "status")
	status.Env, status.Dir, status.ExtraFiles = in.env, home, []*os.File{binary}
	status.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: stranger, Gid: stranger}}
	output, _ := status.CombinedOutput() // The exit status is read from ProcessState.
	check(t, binary.Close())
	t.Logf("%s", output)
	result{t: t, status: status.ProcessState.ExitCode(), stderr: string(output)}.expect(1, in.path("temporal.db-wal")+" belongs to root", "chown -R")
}

func TestDamagedStateIsNamedAndKept(t *testing.T) {
	t.Parallel()
	streams := "nats/jetstream/$G/streams/"
	for name, test := range map[string]struct {
		// The command names what has to be moved away after the file is damaged.
		command, named, file string
		damage               func(t *testing.T, path string)
	}{
		"an empty database": {"status", "temporal.db", "temporal.db", func(t *testing.T, path string) { check(t, os.Truncate(path, 0)) }},
		"a table":           {"status", "temporal.db", "temporal.db", damageListOfWorkflows},
		"the streams' folder": {"serve", "nats", "nats/jetstream", func(t *testing.T, path string) {
			check(t, os.RemoveAll(path))
			check(t, os.WriteFile(path, nil, 0o600))
		}},
		"a consumer": {"serve", "nats", streams + "POOLROLL_TRIGGERS/obs/triggers/o.dat", func(t *testing.T, path string) {
			check(t, os.WriteFile(path, []byte("no consumer wrote this"), 0o600))
		}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			in := newUsedInstallation(t)
			test.damage(t, in.path(test.file))
			kept, err := filepath.Glob(in.path(streams + "*/msgs/*.blk"))
			check(t, err)
			database, err := filepath.Glob(in.path("temporal.db*"))
			check(t, err)

			in.run(test.command).expect(1, in.path(test.named), "damaged", "move it away")
			for _, path := range append(kept, append(database, in.path(test.file))...) {
				if _, err := os.Stat(path); err != nil {
					t.Error(err)
				}
			}

			check(t, os.Rename(in.path(test.named), in.path("damaged")))
			if paused := strings.Contains(in.run("limits", "set", "--pools=3").expect(0).stdout, "paused"); paused != (test.named == "nats") {
				t.Errorf("after the remedy, the fleet is paused: %t", paused)
			}
		})
	}
}

// damageListOfWorkflows spoils pages that no start of the server reads.
func damageListOfWorkflows(t *testing.T, path string) {
	database, err := sql.Open("sqlite", path)
	check(t, err)
	var first, last, size int
	check(t, database.QueryRow(`SELECT min(rootpage), max(rootpage), page_size FROM sqlite_master, pragma_page_size
		WHERE tbl_name = 'executions_visibility' AND rootpage > 0`).Scan(&first, &last, &size))
	// This also moves the write-ahead log into the file.
	check(t, database.Close())
	data := []byte(readFile(t, path))
	clear(data[(first-1)*size : last*size])
	check(t, os.WriteFile(path, data, 0o600))
}
