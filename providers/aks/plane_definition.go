package aks

import (
	"cmp"
	"context"
	"encoding/json"
	"maps"
	"net/url"

	"github.com/poolroll/poolroll/providers/internal/failures"
)

// planeDefinition is a cluster as a PUT sends it back, and the address whose API version takes it.
type planeDefinition struct {
	resource, properties rawProperties
	address              *url.URL
	// unread says why the preview could not be read, if it could not.
	unread string
}

func parsePlaneDefinition(reply json.RawMessage, address *url.URL) (planeDefinition, error) {
	d := planeDefinition{address: address}
	body := poolBody{Properties: rawProperties{}}
	err := cmp.Or(json.Unmarshal(reply, &d.resource), json.Unmarshal(reply, &body))
	d.properties = body.Properties
	// AKS upgrades no pool that a PUT leaves out. One that is sent has its version judged, be that a
	// minor or absent, and gets back a count that its autoscaler may have changed since.
	delete(d.properties, "agentPoolProfiles")
	// A reply lacks the secret, so AKS's own CLI leaves this out too.
	delete(d.properties, "servicePrincipalProfile")
	return d, err
}

// readPlaneDefinition does for a cluster what readDefinition does for a pool.
func (p *provider) readPlaneDefinition(ctx context.Context, c *plane) (planeDefinition, error) {
	what := "read AKS cluster " + c.name
	d, err := parsePlaneDefinition(c.raw, c.address)
	if err != nil {
		return d, failure(what, err)
	}
	for _, version := range []string{previewVersion, laterStableVersion} {
		address := *c.address
		address.RawQuery = url.Values{"api-version": {version}}.Encode()
		var reply json.RawMessage
		switch err := p.get(ctx, what+" at API version "+version, address.RequestURI(), &reply); {
		case failures.Permanent(err):
			d.unread = cmp.Or(d.unread, err.Error())
			continue
		case err != nil:
			return d, err
		}
		whole, err := parsePlaneDefinition(reply, &address)
		if err != nil {
			return d, failure(what, err)
		}
		if len(whole.properties.missingFrom(d.properties)) == 0 {
			return d, nil
		}
		whole.unread = d.unread
		return whole, nil
	}
	return d, nil
}

// withVersion returns the body of a PUT.
func (d planeDefinition) withVersion(version string) (body rawProperties, err error) {
	properties := maps.Clone(d.properties)
	if properties["kubernetesVersion"], err = json.Marshal(version); err != nil {
		return nil, err
	}
	body = maps.Clone(d.resource)
	body["properties"], err = json.Marshal(properties)
	return body, err
}
