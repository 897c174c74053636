// Package failures tells apart the failures after which a provider may go on without what it asked for.
package failures

import (
	"errors"

	"github.com/poolroll/poolroll/providers"
)

// SignedOut reports a failure that only a new sign-in mends.
func SignedOut(err error) bool {
	failure, ok := errors.AsType[*providers.Error](err)
	return ok && failure.SignedOut
}

// LacksPermission reports a call that was denied to somebody who is signed in.
func LacksPermission(err error) bool {
	return providers.KindOf(err) == providers.Denied && !SignedOut(err)
}

// Permanent reports a provider's failure that neither a wait nor a new sign-in would mend.
func Permanent(err error) bool {
	failure, ok := errors.AsType[*providers.Error](err)
	return ok && !failure.Kind.Passing() && !failure.SignedOut
}
