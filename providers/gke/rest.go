package gke

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"

	"cloud.google.com/go/container/apiv1/containerpb"
	"github.com/googleapis/gax-go/v2"
	"google.golang.org/api/googleapi"
	"google.golang.org/protobuf/encoding/protojson"

	"github.com/poolroll/poolroll/providers"
)

// apiVersion is a version of the GKE API.
type apiVersion string

const (
	stableAPI apiVersion = "v1"
	betaAPI   apiVersion = "v1beta1"
)

func (p *provider) containerURL(version apiVersion, path string) string {
	return p.services.container + "/" + string(version) + "/" + path
}

// readPool returns GKE's own JSON, which has the fields that are newer than the SDK.
func (p *provider) readPool(ctx context.Context, version apiVersion, name string) ([]byte, error) {
	reply, err := query(ctx, p.client, http.MethodGet, p.containerURL(version, p.poolPath(name)), nil)
	if err != nil {
		return nil, failure(err, "read node pool "+name, "container.clusters.get")
	}
	return reply, nil
}

// post starts a change whose body has GKE's own JSON.
func (p *provider) post(ctx context.Context, path string, body []byte, doing string) (providers.Operation, error) {
	operation := &containerpb.Operation{}
	reply, err := send(ctx, p.client, http.MethodPost, p.containerURL(stableAPI, path), body)
	if err == nil {
		err = protojson.UnmarshalOptions{DiscardUnknown: true}.Unmarshal(reply, operation)
	}
	return started(operation, err, doing)
}

// query is send for a call that changes nothing, and so may be repeated.
func query(ctx context.Context, client *http.Client, method, url string, body []byte) (reply []byte, err error) {
	err = gax.Invoke(ctx, func(ctx context.Context, _ gax.CallSettings) (err error) {
		reply, err = send(ctx, client, method, url, body)
		return err
	}, retryRead)
	return reply, err
}

// send calls one of Google's APIs with plain JSON.
func send(ctx context.Context, client *http.Client, method, url string, body []byte) (reply []byte, err error) {
	request, err := http.NewRequestWithContext(ctx, method, url, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Content-Type", "application/json")
	response, err := client.Do(request)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, response.Body.Close()) }()
	if err := googleapi.CheckResponse(response); err != nil {
		return nil, err
	}
	return io.ReadAll(response.Body)
}
