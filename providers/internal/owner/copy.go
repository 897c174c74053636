package owner

import (
	"maps"
	"net/url"
	"slices"
)

// Copy returns a Group's Record: those of its tags that have one of these keys.
func Copy(tags map[string]string, keys ...string) string {
	values := url.Values{}
	for _, key := range keys {
		if value, found := tags[key]; found {
			values.Set(key, value)
		}
	}
	return values.Encode()
}

// Recover returns a group's tags with a copy of its record among them, if it has lost every one of recordKeys.
// Otherwise it returns nil.
func Recover(tags map[string]string, copied string, recordKeys ...string) map[string]string {
	values, err := url.ParseQuery(copied)
	if err != nil || len(values) == 0 || slices.ContainsFunc(recordKeys, func(key string) bool { return tags[key] != "" }) {
		return nil
	}
	recovered := map[string]string{}
	for key := range values {
		recovered[key] = values.Get(key)
	}
	maps.Copy(recovered, tags)
	return recovered
}
