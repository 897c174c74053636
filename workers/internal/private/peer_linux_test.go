package private

import (
	"errors"
	"net"
	"net/netip"
	"os"
	"testing"
)

func TestOnlyAnOpenSocketHasAnOwner(t *testing.T) {
	for name, owner := range map[string]func(from, to netip.AddrPort) (uint32, error){"netlink": ownerByNetlink, "table": ownerByTable} {
		for _, address := range []string{"127.0.0.1:0", "[::1]:0"} {
			t.Run(name+" "+address, func(t *testing.T) {
				server, err := net.Listen("tcp", address)
				if err != nil {
					t.Skip(err)
				}
				t.Cleanup(func() { _ = server.Close() })
				conn, err := net.Dial("tcp", server.Addr().String())
				if err != nil {
					t.Fatal(err)
				}
				from, to := netip.MustParseAddrPort(conn.LocalAddr().String()), netip.MustParseAddrPort(server.Addr().String())
				if uid, err := owner(from, to); err != nil || int(uid) != os.Geteuid() {
					t.Errorf("an open socket: user %d, %v", uid, err)
				}
				if uid, err := owner(to, netip.AddrPortFrom(to.Addr(), 1)); !errors.Is(err, errNoOwner) {
					t.Errorf("a listener's port: user %d, %v", uid, err)
				}
				if err := conn.Close(); err != nil {
					t.Fatal(err)
				}
				if uid, err := owner(from, to); !errors.Is(err, errNoOwner) {
					t.Errorf("a closed socket: user %d, %v", uid, err)
				}
			})
		}
	}
}
