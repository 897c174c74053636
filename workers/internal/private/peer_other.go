//go:build !linux

package private

import "net"

// checkPeer admits every user, as the manual says: only Linux has a documented way
// to ask who owns a TCP socket.
func checkPeer(_, _ net.Addr) error { return nil }
