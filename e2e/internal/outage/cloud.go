package outage

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
)

// CloudConfig says what a Cloud stands in front of.
type CloudConfig struct {
	// URL is the emulator's, and CA the PEM of the authority behind it.
	URL string
	CA  []byte
	// APIServer is the HOST:PORT of the cluster's API server.
	APIServer string
	// OnChange is called when the cloud has answered a call that changes something.
	// The caller gets the answer only once it returns, and not at all after a Cut.
	OnChange func(removesMachines bool)
}

// Cloud stands in front of a cloud's emulator. Since poolroll learns the API
// server's address from the cloud, it also puts a Link in front of that.
type Cloud struct {
	URL string
	// CAFile has the authorities behind both this and the emulator.
	CAFile    string
	APIServer *Link

	config  CloudConfig
	breaker breaker
	expiry  breaker
	revoked atomic.Bool
	server  *httptest.Server
	proxy   httputil.ReverseProxy
}

// NewCloud starts a Cloud.
func NewCloud(t testing.TB, config CloudConfig) *Cloud {
	t.Helper()
	emulator, err := url.Parse(config.URL)
	if err != nil {
		t.Fatal(err)
	}
	roots := x509.NewCertPool()
	if !roots.AppendCertsFromPEM(config.CA) {
		t.Fatal("the emulator's authority is not PEM")
	}
	transport := &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}}
	t.Cleanup(transport.CloseIdleConnections)

	c := &Cloud{CAFile: filepath.Join(t.TempDir(), "ca.pem"), APIServer: NewLink(t, config.APIServer), config: config}
	c.proxy = httputil.ReverseProxy{
		// The Host header stays, since AWS signs it.
		Rewrite:        func(r *httputil.ProxyRequest) { r.Out.URL.Scheme, r.Out.URL.Host = emulator.Scheme, emulator.Host },
		Transport:      transport,
		ModifyResponse: c.readdress,
		ErrorHandler:   func(http.ResponseWriter, *http.Request, error) { panic(http.ErrAbortHandler) },
	}
	c.server = httptest.NewUnstartedServer(http.HandlerFunc(c.serve))
	c.server.Config.ErrorLog = log.New(io.Discard, "", 0) // Callers die in mid-handshake.
	c.server.StartTLS()
	t.Cleanup(c.server.Close)
	c.URL = c.server.URL

	own := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: c.server.Certificate().Raw})
	if err := os.WriteFile(c.CAFile, append(own, config.CA...), 0o600); err != nil {
		t.Fatal(err)
	}
	return c
}

// Cut loses the answers that are on their way, and hangs up on so many more
// calls. The channel is closed after the last.
func (c *Cloud) Cut(calls int) <-chan struct{} {
	mended := c.breaker.trip(calls)
	c.server.CloseClientConnections()
	return mended
}

// Mend ends every cut and expiry that has calls left.
func (c *Cloud) Mend() {
	for _, tripped := range []*breaker{&c.breaker, &c.expiry, &c.APIServer.breaker} {
		tripped.reset()
	}
}

func (c *Cloud) serve(w http.ResponseWriter, r *http.Request) {
	body, err := io.ReadAll(r.Body)
	if err != nil || c.breaker.fails() {
		panic(http.ErrAbortHandler)
	}
	if c.refuses(w, r) {
		return
	}
	// Azure's sign-in names the endpoint that the token is for.
	body = bytes.ReplaceAll(body, []byte(url.QueryEscape(c.URL)), []byte(url.QueryEscape(c.config.URL)))
	r.Body, r.ContentLength = io.NopCloser(bytes.NewReader(body)), int64(len(body))
	r.Header.Del("Accept-Encoding")

	proxy := c.proxy
	if changes(r, body) {
		proxy.ModifyResponse = func(reply *http.Response) error {
			c.config.OnChange(removal.MatchString(r.URL.Path+string(awsAction.Find(body))) && reply.StatusCode < http.StatusBadRequest)
			return c.readdress(reply)
		}
	}
	proxy.ServeHTTP(w, r)
}

var (
	awsAction = regexp.MustCompile(`\bAction=\w+`)
	removal   = regexp.MustCompile(`deleteMachines|deleteInstances|TerminateInstanceInAutoScalingGroup`)
	// readByPost knows the reads and sign-ins that are no GET.
	readByPost = regexp.MustCompile(`(?i)[/.=](describe|list|get|token)`)
	// aksKubeconfig finds the kubeconfig in AKS's answer.
	aksKubeconfig = regexp.MustCompile(`"value":\s*"([A-Za-z0-9+/=]{200,})"`)
)

func changes(r *http.Request, body []byte) bool {
	return r.Method != http.MethodGet && !readByPost.MatchString(r.URL.Path+r.Header.Get("X-Amz-Target")+string(awsAction.Find(body)))
}

// readdress makes an answer lead back here, and to the Link.
func (c *Cloud) readdress(reply *http.Response) error {
	raw, err := io.ReadAll(reply.Body)
	hangUp(reply.Body)
	if err != nil {
		return err
	}
	addresses := strings.NewReplacer(c.config.URL, c.URL, c.config.APIServer, c.APIServer.Address)
	body := addresses.Replace(string(raw))
	if found := aksKubeconfig.FindStringSubmatch(body); found != nil {
		if kubeconfig, err := base64.StdEncoding.DecodeString(found[1]); err == nil {
			body = strings.Replace(body, found[1], base64.StdEncoding.EncodeToString([]byte(addresses.Replace(string(kubeconfig)))), 1)
		}
	}
	reply.Body, reply.ContentLength = io.NopCloser(strings.NewReader(body)), int64(len(body))
	reply.Header.Set("Content-Length", strconv.Itoa(len(body)))
	return nil
}
