package poolkind

import (
	"context"
	"time"

	"github.com/poolroll/poolroll/internal/rules/inventory"
)

// These two capabilities serve poolroll nodes. Without them, or after their errors, it shows the dates as unknown.

// SupportDater is a Core that knows when its cloud's support for a minor ends.
type SupportDater interface {
	// SupportDates answers by minor, such as "1.36", and leaves out those that it does not know. It may have some beside an error.
	SupportDates(ctx context.Context, minors []string) (map[string]inventory.Support, error)
}

// ImageDater is a Core that knows when an image was built.
type ImageDater interface {
	// ImageDate takes an image as a Machine or a Node's label names it. It returns the zero time for one that it cannot date.
	ImageDate(ctx context.Context, image string) (time.Time, error)
}
