package private

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"net/netip"
	"os"
	"slices"
	"strconv"
	"strings"
)

// The columns of /proc/net/tcp.
const (
	fromColumn  = 1
	toColumn    = 2
	userColumn  = 7
	inodeColumn = 9
)

// ownerByTable finds in /proc the user of the socket that leads from one address to the other.
func ownerByTable(from, to netip.AddrPort) (uint32, error) {
	uid, err := searchTable("/proc/net/tcp", from, to)
	if errors.Is(err, errNoOwner) {
		// An IPv6 socket can also call an IPv4 address.
		return searchTable("/proc/net/tcp6", mapped(from), mapped(to))
	}
	return uid, err
}

func searchTable(path string, from, to netip.AddrPort) (uint32, error) {
	table, err := os.ReadFile(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return 0, err
	}
	fromText, toText := spell(from), spell(to)
	for line := range strings.Lines(string(table)) {
		row := strings.Fields(line)
		if len(row) > inodeColumn && row[fromColumn] == fromText && row[toColumn] == toText && row[inodeColumn] != "0" {
			uid, err := strconv.ParseUint(row[userColumn], 10, 32)
			return uint32(uid), err
		}
	}
	return 0, errNoOwner
}

func spell(address netip.AddrPort) string {
	var text []byte
	for word := range slices.Chunk(address.Addr().AsSlice(), 4) {
		text = fmt.Appendf(text, "%08X", binary.NativeEndian.Uint32(word))
	}
	return fmt.Sprintf("%s:%04X", text, address.Port())
}

func mapped(address netip.AddrPort) netip.AddrPort {
	return netip.AddrPortFrom(netip.AddrFrom16(address.Addr().As16()), address.Port())
}
