package karpenter

import (
	"context"
	"encoding/json"
	"fmt"

	"k8s.io/apimachinery/pkg/types"

	"github.com/poolroll/poolroll/sandbox/internal/clouds/eks"
)

const (
	nodeClassesPath   = "/apis/karpenter.kwok.sh/v1alpha1/kwoknodeclasses"
	kubeletAnnotation = "sandbox.poolroll.io/kubelet-version"
)

// Follow gives the standard image of the control plane's new minor to each NodeClass that has that of
// the old one, as an alias like al2023@latest would. A class with any other image counts as pinned.
func (c *Cloud) Follow(ctx context.Context, from, to string) error {
	api := c.cluster.Client.Discovery().RESTClient()
	text, err := api.Get().AbsPath(nodeClassesPath).SetHeader("Accept", "application/json").DoRaw(ctx)
	if err != nil {
		return fmt.Errorf("list NodeClasses: %w", err)
	}
	var classes struct {
		Items []struct {
			Metadata struct {
				Name        string
				Annotations map[string]string
			}
		}
	}
	if err := json.Unmarshal(text, &classes); err != nil {
		return err
	}
	old, _ := eks.StandardImage(from)
	image, kubelet := eks.StandardImage(to)
	patch := fmt.Appendf(nil, `{"metadata":{"annotations":{%q:%q,%q:%q}}}`, imageLabel, image, kubeletAnnotation, kubelet)
	for _, class := range classes.Items {
		if class.Metadata.Annotations[imageLabel] != old {
			continue
		}
		if err := api.Patch(types.MergePatchType).AbsPath(nodeClassesPath, class.Metadata.Name).Body(patch).Do(ctx).Error(); err != nil {
			return fmt.Errorf("patch NodeClass %s: %w", class.Metadata.Name, err)
		}
	}
	return nil
}
