package component

import (
	"context"
	"encoding/json"
	"net/http"
	"os"
	"strings"

	"k8s.io/apiserver/pkg/endpoints/metrics"

	"github.com/poolroll/poolroll/sandbox/internal/controlplane"
	"github.com/poolroll/poolroll/sandbox/internal/spec"
)

// recordDeprecatedAPIs counts one request to each, through the API server's own bookkeeping.
func recordDeprecatedAPIs() error {
	text := os.Getenv(controlplane.DeprecatedAPIsVariable)
	if text == "" {
		return nil
	}
	var apis []spec.DeprecatedAPI
	if err := json.Unmarshal([]byte(text), &apis); err != nil {
		return err
	}
	// A metric drops what it is told before it is registered.
	metrics.Register()
	for _, api := range apis {
		verb := strings.ToUpper(api.Verb)
		request, err := http.NewRequestWithContext(context.Background(), verb, "/", nil)
		if err != nil {
			return err
		}
		metrics.MonitorRequest(request, verb, api.Group, api.Version, api.Resource, "", "cluster",
			metrics.APIServerComponent, true, string(api.RemovedRelease), http.StatusOK, 0, 0)
	}
	return nil
}
