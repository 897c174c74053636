package e2e

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
)

// stranger is the ID of an account that does not own the state folder.
const stranger = 54321

func TestTheBuiltInServersAreTheOwnersAlone(t *testing.T) {
	t.Parallel()
	in := newInstallation(t)
	server, servers := in.serve()
	listeners := server.listeners()
	if len(listeners) < 5 {
		t.Fatalf("found only %v", listeners)
	}
	bus, err := url.Parse(servers.NATS)
	check(t, err)

	t.Run("another user", func(t *testing.T) {
		if os.Geteuid() != 0 {
			t.Skip("only root can act as a second account")
		}
		for _, address := range listeners {
			// NATS greets everybody, and is asked below.
			if address == bus.Host {
				continue
			}
			// A gRPC server speaks first, and an HTTP server answers this.
			if reply := exchange(t, strangerDialer{}, address, "GET / HTTP/1.0\r\nHost: "+address+"\r\n\r\n"); reply != "" {
				t.Errorf("%s answers %.40q", address, reply)
			}
		}
		if conn, err := nats.Connect(servers.NATS, nats.Timeout(patience), nats.SetCustomDialer(strangerDialer{})); !errors.Is(err, nats.ErrAuthorization) {
			conn.Close()
			t.Errorf("NATS, with its password: %v", err)
		}
	})

	t.Run("a page", func(t *testing.T) {
		for _, address := range listeners {
			for name, request := range map[string]string{
				"a rebound name": "GET /healthz HTTP/1.1\r\nHost: page.example\r\n",
				"another origin": "GET /healthz HTTP/1.1\r\nHost: " + address + "\r\nOrigin: http://127.0.0.1:1\r\n",
				"a form":         "POST / HTTP/1.1\r\nHost: " + address + "\r\nOrigin: https://page.example\r\nContent-Type: text/plain\r\n",
			} {
				reply := exchange(t, new(net.Dialer), address, request+"Connection: close\r\nContent-Length: 6\r\n\r\nPING\r\n")
				answered := strings.HasPrefix(reply, "HTTP/") && !strings.HasPrefix(reply, "HTTP/1.1 403")
				if answered || strings.Contains(reply, "PONG") || strings.Contains(reply, "Access-Control-") {
					t.Errorf("%s answers %s with %.40q", address, name, reply)
				}
			}
		}
	})

	t.Run("the owner", func(t *testing.T) {
		servers.dial(t)
		conn, err := nats.Connect(servers.NATS, nats.Timeout(patience))
		check(t, err)
		conn.Close()
		const forwarded = "localhost:8233"
		own := http.Header{"Sec-Fetch-Site": {"same-origin"}, "Origin": {"http://" + forwarded}}
		link := http.Header{"Sec-Fetch-Site": {"cross-site"}, "Sec-Fetch-Mode": {"navigate"}, "Sec-Fetch-Dest": {"document"}}
		for _, visit := range []struct {
			method, path, body string
			header             http.Header
		}{
			{http.MethodGet, "/namespaces/default/workflows", "", link},
			{http.MethodGet, "/render?content=text", "", own},
			{http.MethodGet, "/api/v1/settings", "", own},
			{http.MethodPost, "/api/v1/namespaces/default/workflows/mine", `{"workflowType": {"name": "Mine"}, "taskQueue": {"name": "mine"}}`, own},
		} {
			request, err := http.NewRequestWithContext(t.Context(), visit.method, servers.UI+visit.path, strings.NewReader(visit.body))
			check(t, err)
			request.Host, request.Header = forwarded, visit.header
			response, err := http.DefaultClient.Do(request)
			check(t, err)
			check(t, response.Body.Close())
			if response.StatusCode != http.StatusOK {
				t.Errorf("%s %s: %s", visit.method, visit.path, response.Status)
			}
		}
	})

	t.Run("the files", func(t *testing.T) {
		check(t, filepath.Walk(in.stateDir, func(path string, info fs.FileInfo, err error) error {
			if err == nil && info.Mode().Perm()&0o077 != 0 {
				t.Errorf("%s has mode %s", path, info.Mode())
			}
			return nil // NATS' drafts come and go.
		}))
	})
}

// listeners are the TCP addresses on which the process listens. All must be 127.0.0.1.
func (p *process) listeners() (addresses []string) {
	proc := fmt.Sprintf("/proc/%d/", p.command.Process.Pid)
	files, err := filepath.Glob(proc + "fd/*")
	check(p.t, err)
	open := map[string]bool{}
	for _, file := range files {
		if target, err := os.Readlink(file); err == nil {
			open[target] = true
		}
	}
	tables, err := filepath.Glob(proc + "net/tcp*")
	check(p.t, err)
	for _, table := range tables {
		for line := range strings.Lines(readFile(p.t, table)) {
			const listening, loopback = "0A", "0100007F"
			fields := strings.Fields(line)
			if fields[3] != listening || !open["socket:["+fields[9]+"]"] {
				continue
			}
			host, hexPort, _ := strings.Cut(fields[1], ":")
			if host != loopback {
				p.t.Fatalf("it listens on %s", fields[1])
			}
			port, err := strconv.ParseUint(hexPort, 16, 16)
			check(p.t, err)
			addresses = append(addresses, fmt.Sprintf("127.0.0.1:%d", port))
		}
	}
	return addresses
}

// exchange sends a request, and returns all that comes until the server hangs up.
func exchange(t *testing.T, dialer nats.CustomDialer, address, request string) string {
	t.Helper()
	conn, err := dialer.Dial("tcp", address)
	check(t, err)
	check(t, conn.SetDeadline(time.Now().Add(patience)))
	_, _ = io.WriteString(conn, request) // A refusal may come first.
	reply, err := io.ReadAll(conn)
	if err != nil && !errors.Is(err, syscall.ECONNRESET) {
		t.Errorf("%s: %v", address, err)
	}
	check(t, conn.Close())
	return string(reply)
}

// strangerDialer makes sockets that belong to the stranger.
type strangerDialer struct{}

func (strangerDialer) Dial(network, address string) (conn net.Conn, err error) {
	done := make(chan struct{})
	go func() {
		defer close(done)
		// The thread stays locked, so its new identity ends with this goroutine.
		runtime.LockOSThread()
		if _, _, errno := syscall.RawSyscall(syscall.SYS_SETRESUID, stranger, stranger, stranger); errno != 0 {
			err = errno
			return
		}
		conn, err = net.Dial(network, address)
	}()
	<-done
	return conn, err
}
