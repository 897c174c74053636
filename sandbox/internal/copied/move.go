package copied

import (
	"cmp"
	"maps"
	"strings"
	"time"

	"github.com/poolroll/poolroll/sandbox/internal/spec"
)

// MoveTo says what the sandbox calls its zones. It returns the real name of each that is in use.
func (c *Copy) MoveTo(zoneName func(number int) string) (realNames map[string]string) {
	realNames, c.renamed = map[string]string{}, map[string]string{}
	// A real zone outside the pools may happen to have one of the sandbox's names.
	for number := 1; number <= spec.MaxCopiedZones; number++ {
		c.renamed[zoneName(number)] = "outside-" + zoneName(number)
	}
	for i, zone := range c.zones {
		c.renamed[zone] = zoneName(i + 1)
		realNames[zoneName(i+1)] = zone
	}
	maps.Copy(c.renamed, c.Aliases)
	return realNames
}

// move brings decoded JSON to the sandbox's zones, and makes it as old as it was when it was taken.
// A zone can stand in any label, selector or affinity, so it is found by its value. Names stay as they are.
func (c *Copy) move(key string, value any, later time.Duration) any {
	switch value := value.(type) {
	case map[string]any:
		for name, member := range value {
			value[name] = c.move(name, member, later)
		}
	case []any:
		for i, item := range value {
			value[i] = c.move(key, item, later)
		}
	case string:
		if strings.HasSuffix(key, "Time") || strings.HasSuffix(key, "Timestamp") || strings.HasSuffix(key, "At") {
			if at, err := time.Parse(time.RFC3339, value); err == nil {
				return at.Add(later).Format(time.RFC3339)
			}
		}
		if key != "name" && key != "namespace" {
			return c.rename(value)
		}
	}
	return value
}

// rename also knows the label of a disk in two zones.
func (c *Copy) rename(value string) string {
	const separator = "__"
	parts := strings.Split(value, separator)
	for i, part := range parts {
		parts[i] = cmp.Or(c.renamed[part], part)
	}
	return strings.Join(parts, separator)
}
