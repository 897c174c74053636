package workers

import (
	"context"
	"errors"
	"fmt"
	"time"

	"go.temporal.io/api/serviceerror"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/connectivity"

	"github.com/poolroll/poolroll/workers/internal/embedded"
	"github.com/poolroll/poolroll/workers/internal/state"
	"github.com/poolroll/poolroll/workers/internal/supervise"
)

const (
	// suspicion is how long a wait may last before its cause is looked for.
	suspicion = 2 * time.Second
	// diagnosisLimit bounds that search once the wait has failed.
	diagnosisLimit = 10 * time.Second
	// longPoll is more time than the SDK gives to any call that is meant to be quick.
	longPoll = 30 * time.Second
)

// checkAwake fails if a suspended process stands between this one and Temporal.
func (s *Session) checkAwake() error {
	locks := []state.Lock{s.folder.DatabaseLock(), s.folder.HostLock()}
	// A follower leaves a vacant folder to a serve.
	if hosted, err := s.folder.HostLock().Held(); err == nil && !hosted && s.config.Role == Follow {
		locks = append(locks, s.folder.ServeLock())
	}
	return s.folder.CheckAwake(locks...)
}

// checkStorage returns what is wrong with the folder or its database, if it finds anything.
func (s *Session) checkStorage(ctx context.Context) error {
	if fault, found := errors.AsType[state.WriteError](s.folder.CheckWritable()); found {
		return fault
	}
	ctx, cancel := context.WithTimeout(ctx, diagnosisLimit)
	defer cancel()
	return embedded.CheckDatabase(ctx, s.folder.Database())
}

func (s *Session) diagnose(ctx context.Context) error {
	if err := s.checkAwake(); err != nil {
		return err
	}
	return s.checkStorage(ctx)
}

// explainCall gives the cause of a call that fails or hangs. The SDK would try again
// until its deadline, and then report only that.
func (s *Session) explainCall(ctx context.Context, method string, request, reply any, conn *grpc.ClientConn, invoke grpc.UnaryInvoker, options ...grpc.CallOption) error {
	call, abandon := context.WithCancel(ctx)
	defer abandon()
	found := make(chan error, 1)
	if deadline, bounded := ctx.Deadline(); bounded && time.Until(deadline) < longPoll {
		go func() {
			if supervise.Sleep(call, suspicion) != nil {
				return
			}
			if fault := s.diagnose(call); fault != nil {
				found <- fault
				abandon()
			}
		}()
	}
	err := invoke(call, method, request, reply, conn, options...)
	switch {
	case err != nil && len(found) > 0:
		return <-found
	case !isOutage(err):
		return err
	}
	if fault := s.diagnose(context.WithoutCancel(ctx)); fault != nil {
		return fault
	}
	if conn.GetState() != connectivity.Ready {
		return fmt.Errorf("the poolroll that holds %s does not answer; if it is suspended, resume it with fg or end it, and otherwise see %s: %w", s.folder, s.folder.Log(), err)
	}
	return err
}

func isOutage(err error) bool {
	code := serviceerror.ToStatus(err).Code()
	return code == codes.DeadlineExceeded || code == codes.Unavailable || code == codes.Internal || code == codes.DataLoss
}
