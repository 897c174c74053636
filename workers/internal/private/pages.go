package private

import (
	"net"
	"net/http"
	"net/url"
	"strings"
)

// Handler refuses what a web page makes the browser send, unless the server gave
// that page. A link from elsewhere may still open the paths that linkable accepts.
func Handler(next http.Handler, linkable func(path string) bool) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		// These hold even in a browser that does not say where a request comes from.
		w.Header().Set("X-Frame-Options", "SAMEORIGIN")
		w.Header().Set("Cross-Origin-Resource-Policy", "same-origin")
		w.Header().Set("Cross-Origin-Opener-Policy", "same-origin")
		switch {
		case !namesLoopback(r.Host):
			http.Error(w, "poolroll answers only as 127.0.0.1 or localhost", http.StatusForbidden)
		case fromAnotherOrigin(r), fromAnotherSite(r) && (!followsLink(r) || !linkable(r.URL.Path)):
			http.Error(w, "poolroll takes no request from another web page", http.StatusForbidden)
		default:
			next.ServeHTTP(w, r)
		}
	})
}

// namesLoopback is false of any name that DNS could turn to this machine. The
// port is free, for the sake of tunnels.
func namesLoopback(host string) bool {
	name := (&url.URL{Host: host}).Hostname()
	return strings.EqualFold(name, "localhost") || net.ParseIP(name).IsLoopback()
}

func fromAnotherOrigin(r *http.Request) bool {
	origin := r.Header.Get("Origin")
	_, host, _ := strings.Cut(origin, "://")
	return origin != "" && !strings.EqualFold(host, r.Host)
}

// fromAnotherSite is also true of "same-site", which is a page on another port.
func fromAnotherSite(r *http.Request) bool {
	site := r.Header.Get("Sec-Fetch-Site")
	return site != "" && site != "none" && site != "same-origin"
}

func followsLink(r *http.Request) bool {
	return r.Method == http.MethodGet && r.Header.Get("Sec-Fetch-Mode") == "navigate" && r.Header.Get("Sec-Fetch-Dest") == "document"
}
