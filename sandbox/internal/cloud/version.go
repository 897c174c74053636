package cloud

import (
	"cmp"
	"context"
	"time"

	"k8s.io/apimachinery/pkg/util/version"

	"github.com/poolroll/poolroll/sandbox/internal/spec"
)

// RestartFunc stops a control plane, leaves it away for outage, and returns once it serves minor.
type RestartFunc func(ctx context.Context, minor string, outage time.Duration) error

// FirstMinor returns the minor that a cluster's control plane starts at.
func FirstMinor(s spec.Cluster) string { return cmp.Or(string(s.Version), ControlPlaneMinor) }

// MinorBefore returns 1.34 for 1.35.
func MinorBefore(minor string) string {
	return version.MustParseMajorMinor(minor).SubtractMinor(1).String()
}

// Minor returns the minor that the API server serves. During a restart it is still the earlier one.
func (c *Cluster) Minor() string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.minor
}

// PoolMinor returns the minor that pools start at. The patch is the emulator's choice.
func (c *Cluster) PoolMinor() string { return cmp.Or(string(c.Spec.Version), OldMinor) }

// RestartAt stops the API server, leaves it away for outage, and starts it at a minor on the same
// address. It returns once that serves. The outage is not scaled, and the start adds some seconds.
//
// Any of spec.Minors will do, the present one too: the cloud's rules are the emulator's to apply.
// Restarts take turns, and only the end of the sandbox cuts one short. Hold no lock around it.
func (c *Cluster) RestartAt(minor string, outage time.Duration) error {
	if err := spec.CheckMinor(minor); err != nil {
		return err
	}
	c.restarting.Lock()
	defer c.restarting.Unlock()
	c.edges.Add(1)
	defer c.edges.Add(1)
	if err := c.Restart(c.life, minor, outage); err != nil {
		return err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.minor = minor
	return nil
}

// pastRestarts repeats a call to the API server for as long as it fails during a restart.
func (c *Cluster) pastRestarts(ctx context.Context, call func() error) error {
	for {
		before := c.edges.Load()
		err := call()
		if undisturbed := before%2 == 0 && c.edges.Load() == before; err == nil || undisturbed {
			return err
		}
		if err := Sleep(ctx, 250*time.Millisecond); err != nil {
			return err
		}
	}
}
