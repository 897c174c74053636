package aks

import (
	"cmp"
	"context"
	"encoding/json"
	"maps"
	"net/url"
	"slices"

	"github.com/poolroll/poolroll/providers/internal/failures"
)

// These versions of the API show settings that the SDK's leaves out. The stable one is for where
// the preview is not served: AKS retires a preview in time, and a sovereign cloud may lack it.
const previewVersion, laterStableVersion = "2026-08-02-preview", "2026-07-01"

// filledIn are values that AKS gives a pool unasked, as recordings of previews show,
// and the defaults that a roll under direct leaves written out.
var filledIn = map[string]any{
	strategyProperty: rollingStrategy, "workloadRuntime": "OCIContainer",
	blueGreenProperty + ".drainBatchSize":             defaultBlueGreen.Batch,
	blueGreenProperty + ".drainTimeoutInMinutes":      float64(defaultBlueGreen.DrainMinutes),
	blueGreenProperty + ".batchSoakDurationInMinutes": float64(defaultBlueGreen.BatchSoakMinutes),
	blueGreenProperty + ".finalSoakDurationInMinutes": float64(defaultBlueGreen.FinalSoakMinutes),
}

// definition is all of a pool's properties, and the address whose API version takes them.
type definition struct {
	raw     rawProperties
	address *url.URL
	// newer names the settings that the SDK's version leaves out.
	newer []string
	// unread says why the preview could not be read, if it could not.
	unread string
}

// readDefinition reads a pool once more, so that a PUT or a copy loses nothing.
// A pool with no newer setting stays at the SDK's version.
func (p *provider) readDefinition(ctx context.Context, pl *pool) (definition, error) {
	d := definition{raw: pl.raw, address: pl.address}
	for _, version := range []string{previewVersion, laterStableVersion} {
		whole, err := p.readAt(ctx, pl, version)
		if failures.Permanent(err) {
			d.unread = cmp.Or(d.unread, err.Error())
			continue
		}
		d.newer = whole.raw.missingFrom(pl.raw)
		if len(d.newer) > 0 {
			d.raw = whole.raw
			d.address = whole.address
		}
		return d, err
	}
	return d, nil
}

func (p *provider) readAt(ctx context.Context, pl *pool, version string) (definition, error) {
	address := *pl.address
	address.RawQuery = url.Values{"api-version": {version}}.Encode()
	whole := poolBody{Properties: rawProperties{}}
	err := p.get(ctx, "read AKS pool "+pl.name+" at API version "+version, address.RequestURI(), &whole)
	return definition{raw: whole.Properties, address: &address}, err
}

// missingFrom names the settings that these properties have and the others lack, like gpuProfile.nvidia.managementMode.
func (r rawProperties) missingFrom(others rawProperties) []string {
	has := others.setPaths()
	return slices.DeleteFunc(r.setPaths(), func(path string) bool { return slices.Contains(has, path) })
}

// setPaths names every value that somebody must have asked for.
func (r rawProperties) setPaths() []string {
	var paths []string
	for _, name := range slices.Sorted(maps.Keys(r)) {
		var parsed any
		if !slices.Contains(readOnly, name) && json.Unmarshal(r[name], &parsed) == nil {
			paths = append(paths, setPathsUnder(name, parsed)...)
		}
	}
	return paths
}

func setPathsUnder(path string, parsed any) (paths []string) {
	switch parsed := parsed.(type) {
	case map[string]any:
		for _, name := range slices.Sorted(maps.Keys(parsed)) {
			paths = append(paths, setPathsUnder(path+"."+name, parsed[name])...)
		}
		return paths
	case []any:
		if len(parsed) == 0 {
			return nil
		}
	case nil:
		return nil
	default:
		if parsed == false || parsed == "" || parsed == filledIn[path] {
			return nil
		}
	}
	return []string{path}
}
