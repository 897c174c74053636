package outage

import (
	"fmt"
	"net/http"
	"strings"
)

// refusal is why a cloud turns a credential away.
type refusal int

const (
	expired refusal = iota
	revoked
)

// Expire answers so many more calls as if their credential had expired. The channel is closed after the last.
func (c *Cloud) Expire(calls int) <-chan struct{} { return c.expiry.trip(calls) }

// SetRevoked denies every call for as long as it is set.
func (c *Cloud) SetRevoked(revoked bool) { c.revoked.Store(revoked) }

// refuses answers a call that is to be turned away. A sign-in has no credential yet, and passes.
func (c *Cloud) refuses(w http.ResponseWriter, r *http.Request) bool {
	switch {
	case r.Header.Get("Authorization") == "" || strings.Contains(r.URL.Path, "token"):
		return false
	case c.revoked.Load():
		refuse(w, r, revoked)
	case c.expiry.fails():
		refuse(w, r, expired)
	default:
		return false
	}
	return true
}

// refuse answers in the form of the API that was called.
func refuse(w http.ResponseWriter, r *http.Request, why refusal) {
	const message = "The credential is no longer accepted."
	status := [...]int{expired: http.StatusUnauthorized, revoked: http.StatusForbidden}[why]
	var body string
	switch signature := r.Header.Get("Authorization"); {
	case strings.HasPrefix(signature, "AWS4") && strings.Contains(r.Header.Get("Content-Type"), "form"):
		code := [...]string{expired: "ExpiredToken", revoked: "AccessDenied"}[why]
		form := "<ErrorResponse><Error><Code>%s</Code><Message>%s</Message></Error></ErrorResponse>"
		if strings.Contains(signature, "/ec2/") {
			form = "<Response><Errors><Error><Code>%s</Code><Message>%s</Message></Error></Errors></Response>"
		}
		status, body = http.StatusForbidden, fmt.Sprintf(form, code, message)
	case strings.HasPrefix(signature, "AWS4"):
		w.Header().Set("X-Amzn-Errortype", [...]string{expired: "ExpiredTokenException", revoked: "AccessDeniedException"}[why])
		status, body = http.StatusForbidden, fmt.Sprintf(`{"message": %q}`, message)
	case strings.HasPrefix(r.URL.Path, "/subscriptions/"):
		code := [...]string{expired: "ExpiredAuthenticationToken", revoked: "AuthorizationFailed"}[why]
		body = fmt.Sprintf(`{"error": {"code": %q, "message": %q}}`, code, message)
	default:
		code := [...]string{expired: "UNAUTHENTICATED", revoked: "PERMISSION_DENIED"}[why]
		body = fmt.Sprintf(`{"error": {"code": %d, "status": %q, "message": %q}}`, status, code, message)
	}
	w.WriteHeader(status)
	_, _ = w.Write([]byte(body)) // The caller may have died.
}
