package kube

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/prometheus/common/expfmt"
	"k8s.io/apimachinery/pkg/version"

	"github.com/poolroll/poolroll/internal/rules/journey"
)

// ServedVersion asks a server that is ready which version it serves.
func (a API) ServedVersion(ctx context.Context) (string, error) {
	// One that is starting answers before it knows its roles.
	if err := a.Ping(ctx); err != nil {
		return "", err
	}
	body, err := a.client.Discovery().RESTClient().Get().AbsPath("/version").SetHeader("Accept", "application/json").DoRaw(ctx)
	if err != nil {
		return "", err
	}
	var info version.Info
	err = json.Unmarshal(body, &info)
	return journey.Served(info), err
}

const deprecatedAPIs = "apiserver_requested_deprecated_apis"

// DeprecatedAPIs returns those that one replica of the API server has been asked for since it started.
func (a API) DeprecatedAPIs(ctx context.Context) (uses []journey.APIUse, since time.Time, err error) {
	body, err := a.client.Discovery().RESTClient().Get().AbsPath("/metrics").SetHeader("Accept", "text/plain").Stream(ctx)
	if err != nil {
		return nil, since, err
	}
	defer func() { _ = body.Close() }() // Nothing was written.
	// The rest runs to many megabytes.
	var wanted bytes.Buffer
	fromAPIServer := false
	lines := bufio.NewScanner(body)
	for lines.Scan() {
		fromAPIServer = fromAPIServer || strings.HasPrefix(lines.Text(), "apiserver_")
		if strings.HasPrefix(lines.Text(), deprecatedAPIs+"{") || strings.HasPrefix(lines.Text(), startTime+" ") {
			fmt.Fprintln(&wanted, lines.Text())
		}
	}
	if err := lines.Err(); err != nil {
		return nil, since, err
	}
	if !fromAPIServer {
		return nil, since, errors.New("/metrics has none of the API server's own")
	}
	families, err := new(expfmt.TextParser).TextToMetricFamilies(&wanted)
	for _, series := range families[startTime].GetMetric() {
		since = time.Unix(int64(series.GetUntyped().GetValue()), 0)
	}
	for _, series := range families[deprecatedAPIs].GetMetric() {
		labels := map[string]string{}
		for _, label := range series.GetLabel() {
			labels[label.GetName()] = label.GetValue()
		}
		if series.GetUntyped().GetValue() > 0 {
			uses = append(uses, journey.APIUse{
				Group: labels["group"], Version: labels["version"], Resource: labels["resource"], RemovedIn: labels["removed_release"], Source: journey.MetricSource,
			})
		}
	}
	return uses, since, err
}

// startTime is the metric for when the API server began to count.
const startTime = "process_start_time_seconds"
