package activities

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"strings"
	"sync"
	"time"

	prometheus "github.com/prometheus/client_golang/api"
	prometheusv1 "github.com/prometheus/client_golang/api/prometheus/v1"
	"github.com/prometheus/common/model"
	"golang.org/x/oauth2"

	"github.com/poolroll/poolroll/internal/rules/spec"
)

// RunChecks runs each health check once. It returns, in their order, why each
// one failed, and "" for one that passed.
func (a *Activities) RunChecks(ctx context.Context, checks []spec.Check) ([]string, error) {
	probing, cancel := context.WithTimeout(ctx, passTime)
	defer cancel()
	failures := make([]string, len(checks))
	var probes sync.WaitGroup
	for i, check := range checks {
		probes.Go(func() {
			if err := runCheck(probing, check); err != nil {
				failures[i] = fmt.Sprintf("%.300s", err)
			}
		})
	}
	probes.Wait()
	return failures, ctx.Err()
}

func runCheck(ctx context.Context, check spec.Check) error {
	// A redirect is an answer too: following it could carry the token elsewhere,
	// or take a sign-in page for health.
	client := &http.Client{CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
	if check.TokenFrom != "" {
		token := os.Getenv(check.TokenFrom)
		if token == "" {
			return fmt.Errorf("the worker has no %s in its environment", check.TokenFrom)
		}
		client.Transport = &oauth2.Transport{Source: oauth2.StaticTokenSource(&oauth2.Token{AccessToken: token})}
	}
	if check.HTTP != nil {
		return fetch(ctx, client, *check.HTTP)
	}
	return query(ctx, client, *check.Prometheus)
}

func fetch(ctx context.Context, client *http.Client, check spec.HTTPCheck) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, check.URL, nil)
	if err != nil {
		return err
	}
	response, err := client.Do(request)
	if err != nil {
		return err
	}
	closeErr := response.Body.Close()
	if response.StatusCode/100 != 2 {
		return errors.New("it answers " + response.Status + ", and only 2xx passes")
	}
	return closeErr
}

func query(ctx context.Context, client *http.Client, check spec.PrometheusCheck) error {
	server, err := prometheus.NewClient(prometheus.Config{Address: check.URL, Client: client})
	if err != nil {
		return err
	}
	result, _, err := prometheusv1.NewAPI(server).Query(ctx, check.Query, time.Time{})
	if err != nil {
		return err
	}
	var samples model.Vector
	switch result := result.(type) {
	case model.Vector:
		samples = result
	case *model.Scalar:
		samples = model.Vector{{Value: result.Value}}
	default:
		return fmt.Errorf("the query gives a %s, and not one value for each series", result.Type())
	}
	if len(samples) == 0 {
		return errors.New("the query has no result")
	}
	for _, sample := range samples {
		if sample.Histogram != nil {
			return fmt.Errorf("the query gives a histogram for %s, and not a number", sample.Metric)
		}
		if !check.Admits(float64(sample.Value)) {
			// The series is cut, so that the bound is not.
			return fmt.Errorf("the query gives %s for %.200s, which is out of bounds (%s)", sample.Value, sample.Metric, describeBounds(check))
		}
	}
	return nil
}

func describeBounds(check spec.PrometheusCheck) string {
	var bounds []string
	if check.Min != nil {
		bounds = append(bounds, "min "+model.SampleValue(*check.Min).String())
	}
	if check.Max != nil {
		bounds = append(bounds, "max "+model.SampleValue(*check.Max).String())
	}
	return strings.Join(bounds, ", ")
}
