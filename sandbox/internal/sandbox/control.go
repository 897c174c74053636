package sandbox

import (
	"encoding/json"
	"net/http"

	authenticationv1 "k8s.io/api/authentication/v1"

	"github.com/poolroll/poolroll/sandbox/internal/cloud"
	"github.com/poolroll/poolroll/sandbox/internal/controlplane"
)

const (
	showPath    = "/show"
	recordPath  = "/record"
	signOutPath = "/sign-out"
	signInPath  = "/sign-in"
	restartPath = "/restart"
	reviewPath  = "/review/"
)

// controlHandler serves the commands that reach a running sandbox, and the API servers' questions about tokens.
func (s *sandbox) controlHandler() http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET "+showPath, func(w http.ResponseWriter, _ *http.Request) { s.reply(w, s.inventory()) })
	mux.HandleFunc("GET "+recordPath, func(w http.ResponseWriter, _ *http.Request) { s.reply(w, s.record()) })
	mux.HandleFunc("POST "+signOutPath, func(http.ResponseWriter, *http.Request) {
		for _, session := range s.sessions() {
			session.SignOut()
		}
	})
	mux.HandleFunc("POST "+signInPath, func(w http.ResponseWriter, _ *http.Request) {
		for _, session := range s.sessions() {
			if err := session.SignIn(); err != nil {
				http.Error(w, err.Error(), http.StatusInternalServerError)
				return
			}
		}
	})
	mux.HandleFunc("POST "+restartPath, s.serveRestart)
	for _, c := range s.clusters {
		mux.HandleFunc("POST "+reviewPath+c.spec.Name, func(w http.ResponseWriter, r *http.Request) {
			var review authenticationv1.TokenReview
			if err := json.NewDecoder(r.Body).Decode(&review); err != nil {
				http.Error(w, err.Error(), http.StatusBadRequest)
				return
			}
			s.reply(w, authenticationv1.TokenReview{TypeMeta: review.TypeMeta, Status: c.review(review.Spec.Token)})
		})
	}
	return mux
}

func (s *sandbox) sessions() (sessions []cloud.Session) {
	for _, emulator := range s.emulators {
		if session, has := emulator.(cloud.Session); has {
			sessions = append(sessions, session)
		}
	}
	return sessions
}

func (c *cluster) review(token string) authenticationv1.TokenReviewStatus {
	user, ok := c.emulator.Authenticate(c.spec.Name, token)
	if !ok {
		return authenticationv1.TokenReviewStatus{}
	}
	return authenticationv1.TokenReviewStatus{
		Authenticated: true,
		User:          authenticationv1.UserInfo{Username: user, Groups: []string{controlplane.AdminGroup}},
	}
}

func (s *sandbox) reply(w http.ResponseWriter, body any) {
	w.Header().Set("Content-Type", "application/json")
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", "  ")
	if err := encoder.Encode(body); err != nil {
		s.log.Warn("cannot reply", "error", err)
	}
}
