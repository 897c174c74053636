package e2e

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/poolroll/poolroll/fleet"
	"github.com/poolroll/poolroll/internal/testkit/audit"
)

var logins = map[fleet.Cloud]string{
	fleet.CloudAKS: "az login",
	fleet.CloudGKE: "gcloud auth application-default login",
	fleet.CloudEKS: "aws sso login",
}

func awaitsSignIn(pool fleet.PoolStatus) bool {
	return strings.HasPrefix(pool.Waiting, "a new sign-in: ") && strings.Contains(pool.Waiting, logins[pool.Location.Cloud()])
}

func TestALapsedSignInHoldsARollAndItsRestoreAndFailsNeither(t *testing.T) {
	t.Parallel()
	clouds := []flavour{aks, gke, eks}
	w := newWorld(t, aks.cluster(2, onePodEach(t, 2)...), gke.cluster(2, onePodEach(t, 2)...), eks.cluster(2, onePodEach(t, 2)...))
	witnesses := w.auditAll(clouds...)
	_, servers := w.serve()

	roll := w.startUpgrade("--max-surge", "1", "--soak", "1h")
	roll.awaitOutput(": soak")
	w.awaitStatus(servers, "a node of each pool soaks", everyPool(soaking))
	w.SignOut()
	cancel := w.start("cancel", "sandbox")
	w.awaitStatus(servers, "each restore asks for a sign-in", everyPool(func(pool fleet.PoolStatus) bool {
		return pool.Phase == fleet.PhaseRestoring && awaitsSignIn(pool)
	}))
	w.SignIn()
	cancel.wait().expect(0)
	roll.wait().expect(1, "a new sign-in")
	for _, pool := range w.status("sandbox").Pools {
		if pool.Phase != fleet.PhaseCancelled {
			t.Fatalf("%s ended as %s: %s", pool.PoolRef, pool.Phase, pool.Message)
		}
	}

	w.upgrade("--max-surge", "1").expect(0)
	witnesses.verify(audit.Expect{Size: 2, MaxSurge: 1, Version: newVersion})
}

func TestTheWaitForASignInIsNoPartOfADrainsTimeout(t *testing.T) {
	t.Parallel()
	const timeout = 30 * time.Second
	w := newDrainWorld(t, 1, deployment("training", 1, annotated(doNotDisrupt, "true")))
	witness, pod := w.audit("asg"), w.podsOf("training")[0]
	_, servers := w.serve()
	drain := func(text string) func(fleet.Status) bool {
		return everyPool(func(pool fleet.PoolStatus) bool {
			return len(pool.Nodes) == 1 && strings.Contains(pool.Nodes[0].Waiting, text)
		})
	}

	roll := w.start("upgrade", "-f", w.settings(fleet.Overrides{DrainTimeout: lasting(timeout), OnDrainTimeout: fleet.OnTimeoutForce}, fleet.Policy{}))
	roll.awaitOutput("asks not to be disrupted")
	deadline := time.Now().Add(timeout)
	w.SignOut()
	w.awaitStatus(servers, "the drain asks for a sign-in", drain("a new sign-in"))
	eventually(t, "the timeout has passed by the clock", func(context.Context) (bool, error) { return time.Now().After(deadline), nil })
	w.SignIn()

	w.awaitStatus(servers, "the drain goes on", drain("asks not to be disrupted"))
	w.change("/api/v1/namespaces/default/pods/"+pod.Name, setting(doNotDisrupt, "false"))
	roll.wait().expect(0)
	if forced := w.status("sandbox").Pools[0].Forced; len(forced) > 0 {
		t.Errorf("%v were forced out", forced)
	}
	witness.verify(audit.Expect{Size: 1, MaxSurge: 1, Version: newVersion})
}
