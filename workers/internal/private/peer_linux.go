package private

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
)

// errNoOwner is also the answer for a socket that its process has closed. The
// kernel calls that root's, and its last request may still be waiting to be read.
var errNoOwner = errors.New("no process holds the caller's socket")

// checkPeer admits this process's user, and root, who could read the credentials anyway.
func checkPeer(local, remote net.Addr) error {
	server, serverIsTCP := local.(*net.TCPAddr)
	caller, callerIsTCP := remote.(*net.TCPAddr)
	if !serverIsTCP || !callerIsTCP {
		return errNoOwner
	}
	from, to := unmapped(caller.AddrPort()), unmapped(server.AddrPort())
	uid, err := ownerByNetlink(from, to)
	if err != nil {
		// Some kernels and sandboxes have no sock_diag. The table is slower.
		uid, err = ownerByTable(from, to)
	}
	if err == nil && uid != 0 && int(uid) != os.Geteuid() {
		return fmt.Errorf("the caller is user %d", uid)
	}
	return err
}

func unmapped(address netip.AddrPort) netip.AddrPort {
	return netip.AddrPortFrom(address.Addr().Unmap(), address.Port())
}
