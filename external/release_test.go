package external

import (
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/poolroll/poolroll/internal/testkit/sandboxtest"
)

func TestAReleasedBinaryRollsOutsideTheCheckout(t *testing.T) {
	for way, install := range map[string]func(t *testing.T, dir string) string{"archive": unpackArchive, "go install": installFromClone} {
		t.Run(way, func(t *testing.T) {
			binary := install(t, t.TempDir())
			sandbox := sandboxtest.Start(t, groupOf(1))
			poolroll := newInstallation(t, sandbox.Env...)
			poolroll.binary = binary
			if way == "archive" {
				// With no PATH, the sandbox can only be the archive's own.
				poolroll.run("rehearse", "-f", sandbox.Fleet, "--speed", "1000")
			} else {
				said := poolroll.start("rehearse", "-f", sandbox.Fleet)
				<-said.exited
				if !strings.Contains(said.printed(), "make bin/poolroll-sandbox") {
					t.Errorf("with no sandbox, a rehearsal says %q", said.printed())
				}
			}
			poolroll.run("upgrade", "-f", sandbox.Fleet)
			expectUpgraded(t, sandbox, 1)
		})
	}
}

func unpackArchive(t *testing.T, dir string) string {
	// The release's own flags would compile every dependency a second time.
	run(t, "make", "-C", "..", "dist", "VERSION=v0.0.1", "PLATFORMS="+runtime.GOOS+"/"+runtime.GOARCH, "DIST="+dir, "RELEASE_BUILD=go build")
	name := "poolroll_v0.0.1_" + runtime.GOOS + "_" + runtime.GOARCH
	run(t, "env", "-C", dir, "shasum", "--check", "poolroll_v0.0.1_checksums.txt")
	run(t, "tar", "-C", dir, "-xzf", filepath.Join(dir, name+".tar.gz"))
	binary := filepath.Join(dir, name, "poolroll")
	if version := run(t, binary, "version"); !strings.HasPrefix(version, "poolroll v0.0.1 ") {
		t.Errorf("its version is %s", version)
	}
	return binary
}

func installFromClone(t *testing.T, dir string) string {
	clone := filepath.Join(dir, "clone")
	run(t, "git", "clone", "--quiet", "..", clone)
	run(t, "env", "GOBIN="+dir, "go", "-C", clone, "install", "./cmd/poolroll")
	run(t, "rm", "-rf", clone)
	return filepath.Join(dir, "poolroll")
}
