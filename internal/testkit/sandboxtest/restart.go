package sandboxtest

import (
	"os/exec"
	"time"
)

// Restart takes a cluster's API server to a minor with no call to its cloud, and waits until it serves again.
func (s *Sandbox) Restart(cluster, minor string, outage time.Duration) {
	s.t.Helper()
	output, err := exec.Command(Binary(s.t, "poolroll-sandbox"), "restart",
		"--dir", s.Dir, "--cluster", cluster, "--version", minor, "--outage", outage.String()).CombinedOutput()
	if err != nil {
		s.t.Fatalf("restart %s at %s: %v\n%s", cluster, minor, err, output)
	}
}
