package sandbox

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/url"
	"os"
	"strings"
	"syscall"
	"time"

	"k8s.io/client-go/rest"
)

// Show writes the pools and machines of the sandbox that runs in dir, as JSON.
func Show(ctx context.Context, dir string, out io.Writer) error {
	return ask(ctx, dir, http.MethodGet, showPath, out)
}

// Record writes what has happened in the copies of the sandbox that runs in dir, as JSON.
func Record(ctx context.Context, dir string, out io.Writer) error {
	return ask(ctx, dir, http.MethodGet, recordPath, out)
}

// SignOut ends the sign-in to every cloud of the sandbox that runs in dir.
func SignOut(ctx context.Context, dir string) error {
	return ask(ctx, dir, http.MethodPost, signOutPath, io.Discard)
}

// SignIn signs in to them again.
func SignIn(ctx context.Context, dir string) error {
	return ask(ctx, dir, http.MethodPost, signInPath, io.Discard)
}

// Restart takes a cluster's API server to a minor, and returns once it serves again.
func Restart(ctx context.Context, dir, cluster, minor string, outage time.Duration) error {
	query := url.Values{"cluster": {cluster}, "version": {minor}, "outage": {outage.String()}}
	return askWithin(ctx, max(outage, 0)+10*time.Minute, dir, http.MethodPost, restartPath+"?"+query.Encode(), io.Discard)
}

func ask(ctx context.Context, dir, method, path string, out io.Writer) error {
	return askWithin(ctx, time.Minute, dir, method, path, out)
}

func askWithin(ctx context.Context, timeout time.Duration, dir, method, path string, out io.Writer) (err error) {
	errNotRunning := InputError{fmt.Errorf("no sandbox is running in %s: start one with poolroll-sandbox up", dir)}
	address, err := os.ReadFile(folder(dir).control())
	if errors.Is(err, fs.ErrNotExist) {
		return errNotRunning
	}
	if err != nil {
		return err
	}
	client, err := rest.HTTPClientFor(&rest.Config{
		TLSClientConfig: rest.TLSClientConfig{CAFile: folder(dir).ca()},
		Timeout:         timeout,
	})
	if err != nil {
		return err
	}
	request, err := http.NewRequestWithContext(ctx, method, string(address)+path, nil)
	if err != nil {
		return err
	}
	response, err := client.Do(request)
	if errors.Is(err, syscall.ECONNREFUSED) {
		return errNotRunning
	}
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, response.Body.Close()) }()
	if response.StatusCode != http.StatusOK {
		body, err := io.ReadAll(response.Body)
		reason := strings.TrimSpace(string(body))
		if err == nil && response.StatusCode == http.StatusBadRequest {
			return InputError{errors.New(reason)}
		}
		return errors.Join(fmt.Errorf("the sandbox answered %s: %s", response.Status, reason), err)
	}
	_, err = io.Copy(out, response.Body)
	return err
}
