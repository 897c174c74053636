package gke

import (
	"context"
	"fmt"
	"path"
	"strings"

	"cloud.google.com/go/compute/apiv1/computepb"

	"github.com/poolroll/poolroll/providers/internal/failures"
)

// shape is what an instance template says of a machine. A part is zero if the template is gone or does not say.
// Labels and taints are left out: GKE makes a template for those, and changes them on the running nodes.
type shape struct {
	image, machineType, diskType string
	diskGB                       int64
}

func shapeOf(template *computepb.InstanceTemplate) shape {
	properties := template.GetProperties()
	found := shape{machineType: lastPart(properties.GetMachineType())}
	for _, item := range properties.GetMetadata().GetItems() {
		if item.GetKey() == "kube-labels" {
			found.image = imageOfLabels(item.GetValue())
		}
	}
	for _, disk := range properties.GetDisks() {
		if disk.GetBoot() {
			found.diskType = lastPart(disk.GetInitializeParams().GetDiskType())
			found.diskGB = disk.GetInitializeParams().GetDiskSizeGb()
		}
	}
	return found
}

// lastPart takes a name out of a link, and leaves a name, or nothing, as it is.
func lastPart(link string) string {
	_, name := path.Split(link)
	return name
}

// shapeAt reads a template once, since none ever changes.
func (p *provider) shapeAt(ctx context.Context, link string) (shape, error) {
	if known, ok := p.shapes.Load(link); ok {
		return known.(shape), nil
	}
	template, err := p.template(ctx, link)
	if err != nil || template == nil {
		return shape{}, err
	}
	found := shapeOf(template)
	p.shapes.Store(link, found)
	return found, nil
}

// driftFrom says how a machine of an older template differs from one that its instance group would make now.
func (p *provider) driftFrom(ctx context.Context, old shape, presentLink string) (string, error) {
	if old == (shape{}) || presentLink == "" {
		return "", nil
	}
	present, err := p.shapeAt(ctx, presentLink)
	if failures.LacksPermission(err) {
		return "", nil
	}
	return old.driftFrom(present), err
}

func (s shape) driftFrom(present shape) string {
	var reasons []string
	if differs(s.machineType, present.machineType) {
		reasons = append(reasons, fmt.Sprintf("machine type %s, not %s", s.machineType, present.machineType))
	}
	if differs(s.diskType, present.diskType) {
		reasons = append(reasons, fmt.Sprintf("boot disk type %s, not %s", s.diskType, present.diskType))
	}
	if differs(s.diskGB, present.diskGB) {
		reasons = append(reasons, fmt.Sprintf("boot disk of %d GB, not %d", s.diskGB, present.diskGB))
	}
	return strings.Join(reasons, "; ")
}

// differs reports whether both are known, and not the same.
func differs[T comparable](a, b T) bool {
	var unknown T
	return a != unknown && b != unknown && a != b
}
