package spec

// TriggerRules says which events start a stored upgrade. A list that is absent admits all.
type TriggerRules struct {
	Sources []EventSource `json:"sources,omitzero" yaml:"sources"`
	// Clusters and Kinds pass an event that names no cluster, or no kind.
	Clusters []string    `json:"clusters,omitzero" yaml:"clusters"`
	Kinds    []EventKind `json:"kinds,omitzero" yaml:"kinds"`
	// Schedule is when to ask the clouds for their newest release: a cron line, or
	// "@every 6h".
	Schedule string `json:"schedule,omitempty" yaml:"schedule"`
	// SkipBlockedPools rolls the pools that have no blocker, and leaves the rest.
	SkipBlockedPools bool `json:"skipBlockedPools,omitempty" yaml:"skipBlockedPools"`
	// Allow lists what an event may put in place of the file's target.
	Allow AllowedTargets `json:"allow,omitzero" yaml:"allow"`
}

// AllowedTargets is what an event may pick beyond the file's own target.
type AllowedTargets struct {
	// Versions are minors, exact versions or VersionLatestPatch.
	Versions []string `json:"versions,omitempty" yaml:"versions"`
	// Images are names, in which * stands for any text without a slash.
	Images []string `json:"images,omitempty" yaml:"images"`
}
