package karpenter

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/rpc"
	"net/rpc/jsonrpc"
	"os"
	"os/exec"
	"path/filepath"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/poolroll/poolroll/sandbox/internal/cloud"
	"github.com/poolroll/poolroll/sandbox/internal/controlplane"
)

const program = "poolroll-karpenter"

// FindProgram returns the path of poolroll-karpenter.
func FindProgram() (string, error) {
	self, err := os.Executable()
	if err != nil {
		return "", err
	}
	for _, name := range []string{filepath.Join(filepath.Dir(self), program), program} {
		if path, err := exec.LookPath(name); err == nil {
			return path, nil
		}
	}
	return "", errors.New(program + " is neither beside poolroll-sandbox nor on PATH: build it with `make bin/" + program + "`")
}

// Run runs the controller at path until ctx ends or it fails. The API server must be serving.
func (c *Cloud) Run(ctx context.Context, plane *controlplane.Plane, path string) error {
	server := rpc.NewServer()
	if err := server.RegisterName("Cloud", service{c}); err != nil {
		return err
	}
	return plane.RunAddOn(ctx, "karpenter", path, func(pipes io.ReadWriteCloser) {
		server.ServeCodec(jsonrpc.NewServerCodec(pipes))
	})
}

// AwaitClaims waits until the first NodeClaims are initialized, those on an earlier image drifted, and their NodePools ready.
func (c *Cloud) AwaitClaims(ctx context.Context, plane *controlplane.Plane) error {
	first := c.remaining()
	return plane.Await(ctx, "Karpenter", func(ctx context.Context) error {
		pools, err := listConditions(ctx, plane, "nodepools")
		if err != nil {
			return err
		}
		for _, pool := range c.seed.Pools {
			if !meta.IsStatusConditionTrue(pools[pool.Name], "Ready") {
				return fmt.Errorf("NodePool %s is not Ready", pool.Name)
			}
		}
		claims, err := listConditions(ctx, plane, "nodeclaims")
		if err != nil {
			return err
		}
		for _, i := range first {
			wanted := []string{"Registered", "Initialized"}
			if i.image != c.seed.Image.ID {
				wanted = append(wanted, "Drifted")
			}
			for _, condition := range wanted {
				// A short expireAfter may have ended it already.
				if i.State() < cloud.Terminating && !meta.IsStatusConditionTrue(claims[i.claim], condition) {
					return fmt.Errorf("NodeClaim %s is not %s", i.claim, condition)
				}
			}
		}
		return nil
	})
}

// listConditions returns the conditions of one of Karpenter's resources, by the object's name.
func listConditions(ctx context.Context, plane *controlplane.Plane, resource string) (map[string][]metav1.Condition, error) {
	text, err := plane.Client.Discovery().RESTClient().Get().AbsPath("/apis/karpenter.sh/v1", resource).
		SetHeader("Accept", "application/json").DoRaw(ctx)
	if err != nil {
		return nil, fmt.Errorf("list %s: %w", resource, err)
	}
	var list struct {
		Items []struct {
			Metadata struct{ Name string }
			Status   struct{ Conditions []metav1.Condition }
		}
	}
	if err := json.Unmarshal(text, &list); err != nil {
		return nil, err
	}
	conditions := map[string][]metav1.Condition{}
	for _, item := range list.Items {
		conditions[item.Metadata.Name] = item.Status.Conditions
	}
	return conditions, nil
}
