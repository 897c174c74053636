package spec

import (
	"cmp"
	"path"
	"slices"
	"strconv"

	"github.com/poolroll/poolroll/internal/lists"
	"github.com/poolroll/poolroll/internal/rules/flaw"
	"github.com/poolroll/poolroll/internal/text"
)

func (u Upgrade) checkOn() *flaw.Flaw {
	var clusters []string
	for _, cluster := range u.Clusters {
		clusters = append(clusters, cluster.Name)
	}
	if found := cmp.Or(
		checkFilter("sources", u.On.Sources, eventSources),
		checkFilter("kinds", u.On.Kinds, eventKinds),
		checkFilter("clusters", u.On.Clusters, clusters),
		u.On.Allow.check().Under("allow"),
	); found != nil {
		return found
	}
	if schedule := u.On.Schedule; !text.IsPlain(schedule) || len(schedule) > maxNameLength {
		return flaw.At("schedule", "%s is not a schedule; write a cron line such as \"0 6 * * *\", or \"@every 6h\"", text.Quote(schedule))
	}
	return nil
}

func (a AllowedTargets) check() *flaw.Flaw {
	for i, version := range a.Versions {
		if found := (Target{Version: version}).check(); found != nil || version == "" || version == VersionControlPlane {
			return flaw.At(strconv.Itoa(i), "%s is not a version; write a minor such as \"1.36\", an exact version or %s",
				text.Quote(version), VersionLatestPatch).Under("versions")
		}
	}
	for i, pattern := range a.Images {
		if _, err := path.Match(pattern, ""); err != nil || pattern == "" {
			return flaw.At(strconv.Itoa(i), "%s is not a pattern; write an image's name, with * for any text", text.Quote(pattern)).Under("images")
		}
	}
	return nil
}

func checkFilter[T ~string](key string, filter, known []T) *flaw.Flaw {
	if filter != nil && len(filter) == 0 {
		return flaw.At(key, "an empty list could mean all or none; name some, or leave out %s for all", key)
	}
	set := lists.SetOf(known)
	for i, value := range filter {
		if !set[value] {
			return checkOneOf(strconv.Itoa(i), value, known).Under(key)
		}
	}
	return nil
}

func checkOneOf[T ~string](key string, value T, known []T) *flaw.Flaw {
	if slices.Contains(known, value) {
		return nil
	}
	var names []string
	for _, name := range known {
		names = append(names, string(name))
	}
	return flaw.At(key, "%s is unknown; use one of %s", text.Quote(string(value)), text.JoinNames(names))
}
