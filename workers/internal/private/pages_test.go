package private

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
)

func TestOnlyTheServersOwnPagesAndLinksGetThrough(t *testing.T) {
	const here = "127.0.0.1:4000"
	handler := Handler(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}), func(path string) bool { return path == "/page" })
	for name, test := range map[string]struct {
		// fetch is Sec-Fetch-Site, -Mode and -Dest.
		request, host, origin, fetch string
		admitted                     bool
	}{
		"a program":                {"POST /api", here, "", "", true},
		"the address bar":          {"GET /api", here, "", "none navigate document", true},
		"its own page":             {"POST /api", here, "http://" + here, "same-origin cors empty", true},
		"its own frame":            {"GET /api", here, "", "same-origin navigate iframe", true},
		"a tunnel":                 {"POST /api", "localhost:9", "http://localhost:9", "same-origin cors empty", true},
		"a tunnel on IPv6":         {"GET /api", "[::1]:9", "", "", true},
		"a link":                   {"GET /page", here, "", "cross-site navigate document", true},
		"a link to the API":        {"GET /api", here, "", "cross-site navigate document", false},
		"a rebound name":           {"POST /api", "page.example:4000", "http://page.example:4000", "", false},
		"a name like ours":         {"GET /page", "localhost.page.example", "", "", false},
		"a name like our address":  {"GET /page", "127.0.0.1.page.example", "", "", false},
		"the unspecified address":  {"GET /page", "0.0.0.0:4000", "", "", false},
		"no name":                  {"GET /page", "", "", "", false},
		"a form":                   {"POST /page", here, "", "cross-site navigate document", false},
		"a form in an old browser": {"POST /api", here, "https://page.example", "", false},
		"a sandboxed page":         {"POST /api", here, "null", "", false},
		"a preflight":              {"OPTIONS /api", here, "https://page.example", "cross-site cors empty", false},
		"a frame":                  {"GET /page", here, "", "cross-site navigate iframe", false},
		"an image on another port": {"GET /page", here, "", "same-site no-cors image", false},
		"a script on another port": {"GET /api", here, "http://127.0.0.1:3000", "", false},
	} {
		method, path, _ := strings.Cut(test.request, " ")
		request := httptest.NewRequest(method, path, nil)
		request.Host = test.host
		request.Header.Set("Origin", test.origin)
		for i, value := range strings.Fields(test.fetch) {
			request.Header.Set("Sec-Fetch-"+[]string{"Site", "Mode", "Dest"}[i], value)
		}
		reply := httptest.NewRecorder()
		handler.ServeHTTP(reply, request)
		if (reply.Code == http.StatusOK) != test.admitted {
			t.Errorf("%s: status %d", name, reply.Code)
		}
	}
}
