package workers

import (
	"context"
	"fmt"
	"os"
	"strings"
	"time"

	enumspb "go.temporal.io/api/enums/v1"
	"go.temporal.io/api/operatorservice/v1"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/interceptor"
	"go.temporal.io/sdk/worker"

	"github.com/poolroll/poolroll/activities"
	"github.com/poolroll/poolroll/events"
	"github.com/poolroll/poolroll/internal/control"
	"github.com/poolroll/poolroll/workers/internal/agents"
	"github.com/poolroll/poolroll/workers/internal/archive"
	"github.com/poolroll/poolroll/workers/internal/router"
	"github.com/poolroll/poolroll/workflows"
)

const (
	// workerGrace is how long a worker on external servers lets its activities finish.
	workerGrace = 15 * time.Second
	// stopSlack is how much longer its whole stop may take.
	stopSlack = 5 * time.Second
)

// startWork starts the worker, the router and, if the role has them, the agents.
// At the stop, running activities have the grace to finish.
func (s *Session) startWork(temporal client.Client, bus *events.Bus, grace time.Duration, started *teardown) error {
	config, err := s.activitiesConfig(temporal, bus)
	if err != nil {
		return err
	}
	s.monitor.ShowUpgrades(control.Client{Temporal: temporal, Brief: true})
	acts := activities.New(config)
	started.addFunc(acts.Close)

	options := workerOptions()
	options.WorkerStopTimeout = grace
	options.Interceptors = []interceptor.WorkerInterceptor{activities.Interceptor(), s.monitor.Interceptor()}
	options.OnFatalError = func(err error) { s.fail(fmt.Errorf("the worker stopped: %w", err)) }
	w := worker.New(temporal, workflows.TaskQueue, options)
	workflows.Register(w, acts)
	if err := w.Start(); err != nil {
		return fmt.Errorf("start the worker: %w", err)
	}
	started.addFunc(func() { s.stopWorker(w, grace+stopSlack) })

	logger := s.config.Logger
	started.spawn((&router.Router{Bus: bus, Temporal: temporal, Signal: workflows.SignalWake, Logger: logger}).Run)
	started.spawn(func(ctx context.Context) { router.RunTriggers(ctx, bus, control.Client{Temporal: temporal}, logger) })
	if s.config.Role != Work && !s.config.NoAgents {
		started.spawn(func(ctx context.Context) { agents.Run(ctx, bus, connectCluster, logger) })
	}
	return nil
}

func (s *Session) activitiesConfig(temporal client.Client, bus *events.Bus) (config activities.Config, err error) {
	config = activities.Config{OpenProvider: OpenProvider, Bus: bus, Temporal: temporal, Link: s.Link}
	if config.Receivers, err = events.ReceiversIn(os.Environ()); err != nil {
		return config, fmt.Errorf("%w: %w", ErrSettings, err)
	}
	if path := os.Getenv("POOLROLL_REPORT_DIR"); path != "" {
		if config.Archive, err = archive.Open(path, control.New(temporal)); err != nil {
			return config, fmt.Errorf("%w: POOLROLL_REPORT_DIR must be a folder that poolroll can write to: %w", ErrSettings, err)
		}
	}
	if s.folder != "" {
		config.Folder, err = s.folder.Identity()
	}
	return config, err
}

// stopWorker bounds the stop, since the SDK gives workflow tasks and activities
// the grace one after the other, and also waits for Temporal, which may be down.
func (s *Session) stopWorker(w worker.Worker, limit time.Duration) {
	stopped := make(chan struct{})
	go func() {
		defer close(stopped)
		w.Stop()
	}()
	select {
	case <-stopped:
	case <-time.After(limit):
		s.config.Logger.Warn("The worker did not stop in time; the next will repeat what it left unfinished", "limit", limit)
	}
}

func workerOptions() worker.Options {
	return worker.Options{
		// A drain holds its slot for seconds while it waits, and hundreds run at once.
		MaxConcurrentActivityExecutionSize: 4000,
		MaxConcurrentActivityTaskPollers:   8,
		MaxConcurrentWorkflowTaskPollers:   8,
		// A task that waits for a dead worker goes to another after this long.
		StickyScheduleToStartTimeout: 2 * time.Second,
		// Short activities get to report their end. Any other is safe to run again.
		WorkerStopTimeout: quickGrace,
		// A busy machine must not pass for a deadlock.
		DeadlockDetectionTimeout: 4 * time.Second,
	}
}

// registerSearchAttributes adds those that the namespace lacks.
func registerSearchAttributes(ctx context.Context, temporal client.Client, namespace string) error {
	ctx, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	names := workflows.SearchAttributes()
	failed := func(err error) error {
		return fmt.Errorf("cannot check or add the search attributes %s; if namespace %q lacks any, add them with type Keyword: %w",
			strings.Join(names, ", "), namespace, err)
	}
	operator := temporal.OperatorService()
	known, err := operator.ListSearchAttributes(ctx, &operatorservice.ListSearchAttributesRequest{Namespace: namespace})
	if err != nil {
		return failed(err)
	}
	missing := map[string]enumspb.IndexedValueType{}
	for _, name := range names {
		switch kind, exists := known.GetCustomAttributes()[name]; {
		case !exists:
			missing[name] = enumspb.INDEXED_VALUE_TYPE_KEYWORD
		case kind != enumspb.INDEXED_VALUE_TYPE_KEYWORD:
			return failed(fmt.Errorf("%s has type %s", name, kind))
		}
	}
	if len(missing) == 0 {
		return nil
	}
	if _, err := operator.AddSearchAttributes(ctx, &operatorservice.AddSearchAttributesRequest{Namespace: namespace, SearchAttributes: missing}); err != nil {
		return failed(err)
	}
	return nil
}
