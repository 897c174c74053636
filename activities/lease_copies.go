package activities

import (
	"context"
	"sync"
	"time"

	"github.com/poolroll/poolroll/activities/internal/kube"
	"github.com/poolroll/poolroll/providers"
)

// A copy of a state folder has the same workflows and the same installation as its original, and
// so does a folder that was moved to another disk. Only time tells them apart: an original that is in use renews the Lease.

// copyPoll is how often another folder's Lease is looked at.
const copyPoll = 2 * time.Second

// sightings are the first that this process had of each Lease that another folder holds.
type sightings struct {
	mu    sync.Mutex
	first map[leaseKey]sighting
}

type sighting struct{ at, renewed time.Time }

func (s *sightings) firstOf(key leaseKey, now sighting) sighting {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.first == nil {
		s.first = map[leaseKey]sighting{}
	}
	if _, seen := s.first[key]; !seen {
		s.first[key] = now
	}
	return s.first[key]
}

func (s *sightings) forget(key leaseKey) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.first, key)
}

// reclaimLease reads a Lease that this installation has held. If another folder has it, it fails
// as Busy until that either renews the Lease or has let it run out, and then takes it.
func (a *Activities) reclaimLease(ctx context.Context, key leaseKey) (poolLease, error) {
	lease, err := a.readLease(ctx, key)
	if err != nil {
		return lease, err
	}
	if !lease.inAnotherFolder() {
		a.sightings.forget(key)
		return lease, nil
	}
	first := a.sightings.firstOf(key, sighting{time.Now(), lease.Renewed})
	if !first.renewed.Equal(lease.Renewed) {
		return lease, nil
	}
	if time.Since(first.at) < lease.Duration {
		return lease, &providers.Error{
			Kind: providers.Busy, RetryAfter: copyPoll,
			Message: "this state folder was copied or moved, and the pool's Lease is with the earlier one; it is taken over if that stays silent for " +
				lease.Duration.String(),
		}
	}
	holder := lease.Holder
	holder.Folder, holder.Renewed = lease.us.Folder, time.Now()
	err = lease.Take(kube.Guarded(ctx, nil), holder)
	lease.Holder = holder
	return lease, err
}
