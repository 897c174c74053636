package activities

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/poolroll/poolroll/activities/internal/kube"
	"github.com/poolroll/poolroll/activities/internal/shared"
	"github.com/poolroll/poolroll/internal/memos"
	"github.com/poolroll/poolroll/internal/packed"
	"github.com/poolroll/poolroll/internal/rules/nodepool"
	"github.com/poolroll/poolroll/internal/rules/recovery"
	"github.com/poolroll/poolroll/internal/rules/spec"
	"github.com/poolroll/poolroll/internal/signin"
)

// parallelChecks is how many of a stage's checks are run at once, and how many of its clusters are read.
const parallelChecks = 64

// StageWatch asks how the clusters of a stage that has ended are doing.
type StageWatch struct {
	Upgrade string         `json:"upgrade"`
	Checks  []ClusterCheck `json:"checks,omitempty"`
	// Pools are those whose workloads were moved.
	Pools []nodepool.PoolRef `json:"pools,omitempty"`
	// Every, if it is set, has it look that often until what is wrong is other than Known. Rest comes before the first look.
	Every time.Duration `json:"every,omitempty"`
	Rest  time.Duration `json:"rest,omitempty"`
	Known []Watched     `json:"known,omitempty"`
}

type plainStageWatch StageWatch

// MarshalJSON packs what would be too large for Temporal.
func (w StageWatch) MarshalJSON() ([]byte, error) {
	return packed.Either[plainStageWatch]{Value: plainStageWatch(w), Pack: len(w.Checks)+len(w.Pools) > parallelChecks}.MarshalJSON()
}

// UnmarshalJSON reads both forms.
func (w *StageWatch) UnmarshalJSON(data []byte) error {
	return packed.Unmarshal(data, (*plainStageWatch)(w))
}

// ClusterCheck is a health check, and the first cluster that has it.
type ClusterCheck struct {
	Cluster string     `json:"cluster"`
	Check   spec.Check `json:"check"`
}

// Watched is one of a StageWatch's Checks, or else of its Pools.
type Watched struct {
	IsCheck bool `json:"isCheck,omitempty"`
	Index   int  `json:"index"`
}

// Trouble is what is wrong with something that is watched.
type Trouble struct {
	Watched
	Why string `json:"why"`
}

// StageLook is how a stage's clusters are doing.
type StageLook struct {
	Troubles []Trouble `json:"troubles,omitempty"`
	// Unwatched are the pools of whose workloads there is no count from before the roll.
	Unwatched []string `json:"unwatched,omitempty"`
}

// WatchStage runs a stage's checks, and compares its moved workloads with their counts. It changes nothing.
func (a *Activities) WatchStage(ctx context.Context, watch StageWatch) (StageLook, error) {
	censuses, err := a.readCensuses(ctx, watch.Upgrade)
	if err != nil {
		return StageLook{}, err
	}
	var look StageLook
	for _, pool := range watch.Pools {
		if censuses[pool.ID()] == nil {
			look.Unwatched = append(look.Unwatched, pool.String())
		}
	}
	for rest := watch.Rest; sleep(ctx, rest) == nil; rest = watch.Every {
		look.Troubles = a.findTroubles(ctx, watch, censuses)
		same := slices.EqualFunc(look.Troubles, watch.Known, func(now Trouble, known Watched) bool { return now.Watched == known })
		if watch.Every == 0 || !same {
			break
		}
	}
	return look, ctx.Err()
}

// readCensuses returns the latest of each of an upgrade's pools, by the pool's ID.
func (a *Activities) readCensuses(ctx context.Context, upgrade string) (map[string]*recovery.Census, error) {
	pools, err := memos.Runs(ctx, a.config.Temporal, memos.OfUpgrade(memos.PoolWorkflow, upgrade))
	if err != nil {
		return nil, err
	}
	planes, err := memos.Runs(ctx, a.config.Temporal, memos.OfUpgrade(memos.ControlPlaneWorkflow, upgrade))
	if err != nil {
		return nil, err
	}
	censuses := map[string]*recovery.Census{}
	for _, pool := range append(pools, planes...) {
		found, err := memos.ReadFound(pool, memos.Before)
		if err != nil {
			return nil, err
		}
		censuses[found.PoolID] = cmp.Or(found.Census, censuses[found.PoolID])
	}
	return censuses, nil
}

// findTroubles returns those of the checks and then those of the pools, each in its order.
func (a *Activities) findTroubles(ctx context.Context, watch StageWatch, censuses map[string]*recovery.Census) []Trouble {
	found := make([]Trouble, len(watch.Checks)+len(watch.Pools))
	var looks errgroup.Group
	looks.SetLimit(parallelChecks)
	for i, c := range watch.Checks {
		looks.Go(func() error {
			failures, err := a.RunChecks(ctx, []spec.Check{c.Check})
			found[i] = Trouble{Watched{IsCheck: true, Index: i}, failures[0]}
			return err
		})
	}
	for i, pool := range watch.Pools {
		looks.Go(func() error {
			found[len(watch.Checks)+i] = Trouble{Watched{Index: i}, a.findHarm(ctx, pool, censuses[pool.ID()])}
			return nil
		})
	}
	_ = looks.Wait() // Only the end of ctx fails one, and the caller sees that.
	return slices.DeleteFunc(found, func(trouble Trouble) bool { return trouble.Why == "" })
}

// findHarm never takes a cluster that it cannot read for a healthy one.
func (a *Activities) findHarm(ctx context.Context, pool nodepool.PoolRef, census *recovery.Census) string {
	if census == nil || len(census.Ready) == 0 {
		return ""
	}
	cluster, err := a.reach(ctx, pool.Location)
	// While the cloud upgrades a control plane, the API server's absence is no news of the workloads.
	for err != nil && a.planeIsBusy(ctx, pool.Location) && sleep(ctx, mostPoll) == nil {
		cluster, err = a.reach(ctx, pool.Location)
	}
	if err != nil {
		return fmt.Sprintf("its cluster cannot be read: %.300s", err)
	}
	snapshot, _ := cluster.Snapshot()
	injuries, _ := census.Look(snapshot, pool.ID(), time.Now())
	return census.HarmAmong(injuries).What
}

func (a *Activities) reach(ctx context.Context, at spec.Location) (*kube.Cluster, error) {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	ctx, connections := shared.Track(ctx)
	cluster, err := a.cluster(ctx, at)
	if err == nil {
		// A watch stands still in silence while the API server is away.
		err = cluster.Ping(ctx)
	}
	if signin.Lapsed(err) {
		connections.Forget()
	}
	return cluster, err
}

func (a *Activities) planeIsBusy(ctx context.Context, at spec.Location) bool {
	cloud, err := a.clouds.Get(ctx, at)
	if err != nil {
		return false
	}
	plane, err := cloud.ControlPlane(ctx)
	return err == nil && plane.Busy != ""
}
