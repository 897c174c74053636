package spec

import (
	"encoding/json"
	"errors"
	"fmt"
	"path"
	"reflect"
	"regexp"
	"slices"
	"strings"
)

// Minors are those that the API server can serve, oldest first: its own and the three before it.
var Minors = []string{"1.33", "1.34", "1.35", "1.36"}

// CheckMinor returns an error unless the API server can serve a minor.
func CheckMinor(minor string) error {
	if !slices.Contains(Minors, minor) {
		return fmt.Errorf("%q must be a minor that the sandbox's API server can serve: %s", minor, strings.Join(Minors, ", "))
	}
	return nil
}

// Minor is like 1.34, and is written with or without quotes.
type Minor string

// UnmarshalJSON accepts text or a number.
func (m *Minor) UnmarshalJSON(data []byte) error {
	var number json.Number
	if json.Unmarshal(data, (*string)(m)) == nil {
		return nil
	}
	if json.Unmarshal(data, &number) != nil {
		return &json.UnmarshalTypeError{Value: string(data), Type: reflect.TypeFor[Minor]()}
	}
	*m = Minor(number)
	return nil
}

// DeprecatedAPI is a client's use of an API that is going away. The API need not exist.
type DeprecatedAPI struct {
	// Group is empty for the core group.
	Group    string `json:"group"`
	Version  string `json:"version"`
	Resource string `json:"resource"`
	// RemovedRelease is the first minor without the API. It is empty if none is set, as for a CRD.
	RemovedRelease Minor `json:"removedRelease"`
	// UserAgent is empty if the caller is not known.
	UserAgent string `json:"userAgent"`
	// Verb is Kubernetes' name for the request. The default is update.
	Verb string `json:"verb"`
}

// Path is where the API server would serve the resource.
func (d DeprecatedAPI) Path() string {
	if d.Group == "" {
		return path.Join("/api", d.Version, d.Resource)
	}
	return path.Join("/apis", d.Group, d.Version, d.Resource)
}

var (
	verbs = []string{"get", "list", "watch", "create", "update", "patch", "delete", "deletecollection"}
	// Two digits catch a bare 1.40, which YAML reads as 1.4.
	release = regexp.MustCompile(`^1\.\d\d$`)
)

func (d DeprecatedAPI) validate() error {
	switch {
	case d.Version == "" || d.Resource == "":
		return errors.New("give a version and a resource, like v1beta1 and ingresses")
	case d.RemovedRelease != "" && !release.MatchString(string(d.RemovedRelease)):
		return fmt.Errorf(`removedRelease: %q must be a minor like "1.35", in quotes if it ends in 0`, d.RemovedRelease)
	case !slices.Contains(verbs, d.Verb):
		return fmt.Errorf("verb: %q must be one of %v", d.Verb, verbs)
	}
	return nil
}
