package gke

import (
	"context"
	"fmt"
	"path"
	"strings"
	"time"

	"cloud.google.com/go/compute/apiv1/computepb"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/poolroll/poolroll/internal/rules/nodepool"
	"github.com/poolroll/poolroll/providers"
	"github.com/poolroll/poolroll/providers/internal/cloudtext"
)

// machines lists the instances that exist. One made from its group's present
// template has the pool's image type, or blue's; each older template is read once.
func (p *provider) machines(ctx context.Context, zones []zoneGroup, poolImage string, u *directUpgrade) ([]nodepool.Machine, error) {
	var machines []nodepool.Machine
	images := map[string]string{"": ""}
	older := map[string]shape{}
	for _, zone := range zones {
		blue := u != nil && u.isBlue(zone)
		images[zone.template] = poolImage
		if blue {
			images[zone.template] = u.blue.Image
		}
		for _, i := range zone.instances {
			if i.unfilled {
				continue
			}
			if _, known := images[i.template]; !known {
				old, err := p.shapeAt(ctx, i.template)
				if err != nil {
					return nil, err
				}
				images[i.template], older[i.template] = old.image, old
			}
			drift, err := p.driftFrom(ctx, older[i.template], zone.template)
			if err != nil {
				return nil, err
			}
			machines = append(machines, nodepool.Machine{
				ID:         i.name,
				ProviderID: fmt.Sprintf("gce://%s/%s/%s", zone.project, zone.zone, i.name),
				Zone:       zone.zone,
				Image:      images[i.template],
				Leaving:    i.leaving,
				Blue:       blue,
				Drift:      drift,
			})
		}
	}
	return machines, nil
}

// template returns nil if the template is gone.
func (p *provider) template(ctx context.Context, link string) (*computepb.InstanceTemplate, error) {
	project := linkPart(link, "projects")
	region := linkPart(link, "regions")
	name := path.Base(link)
	var template *computepb.InstanceTemplate
	var err error
	if region == "" {
		template, err = p.globalTemplates.Get(ctx, &computepb.GetInstanceTemplateRequest{Project: project, InstanceTemplate: name}, retryRead)
	} else {
		template, err = p.regionalTemplates.Get(ctx, &computepb.GetRegionInstanceTemplateRequest{
			Project: project, Region: region, InstanceTemplate: name,
		}, retryRead)
	}
	if err != nil {
		if cause := failure(err, "read instance template "+name, "compute.instanceTemplates.get"); cause.Kind != providers.Gone {
			return nil, cause
		}
	}
	return template, nil
}

// imageOfLabels joins the two Node labels that each hold half of an image type.
func imageOfLabels(list string) string {
	set, err := labels.ConvertSelectorToLabelsMap(list)
	system := set["cloud.google.com/gke-os-distribution"]
	runtime := set["cloud.google.com/gke-container-runtime"]
	if err != nil || system == "" || runtime == "" {
		return ""
	}
	return strings.ToUpper(system + "_" + runtime)
}

// launchFailure reads the groups' error logs. Unlike an instance's last attempt,
// they say when it failed, and outlast a launch that is withdrawn.
func (p *provider) launchFailure(ctx context.Context, zones []zoneGroup) (nodepool.LaunchFailure, error) {
	var latest nodepool.LaunchFailure
	var latestTime time.Time
	for _, z := range zones {
		request := &computepb.ListErrorsInstanceGroupManagersRequest{Project: z.project, Zone: z.zone, InstanceGroupManager: z.name}
		for entry, err := range p.instanceGroups.ListErrors(ctx, request, retryRead).All() {
			if err != nil {
				cause := failure(err, "list the errors of instance group "+z.name, "compute.instanceGroupManagers.get")
				if cause.Kind == providers.Gone {
					break // The pool is being deleted.
				}
				return nodepool.LaunchFailure{}, cause
			}
			action := entry.GetInstanceActionDetails()
			when := timeOf(entry.GetTimestamp())
			if strings.HasPrefix(action.GetAction(), "CREATING") && (latest.ID == "" || when.After(latestTime)) {
				latestTime = when
				latest = nodepool.LaunchFailure{
					ID:      path.Base(action.GetInstance()) + "@" + entry.GetTimestamp(),
					Message: entry.GetError().GetCode() + " in " + z.zone + ": " + cloudtext.OneLine(entry.GetError().GetMessage()),
				}
			}
		}
	}
	return latest, nil
}
