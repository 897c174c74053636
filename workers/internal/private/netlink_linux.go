package private

import (
	"encoding/binary"
	"errors"
	"math"
	"net/netip"

	"golang.org/x/sys/unix"
)

// socketID is inet_diag_sockid of sock_diag(7). Ports and addresses are in network order.
type socketID struct {
	FromPort, ToPort [2]byte
	From, To         [16]byte
	Interface        uint32
	Cookie           [2]uint32
}

// diagRequest is a message with an inet_diag_req_v2.
type diagRequest struct {
	Header                          unix.NlMsghdr
	Family, Protocol, Extensions, _ uint8
	States                          uint32
	ID                              socketID
}

// diagReply is a message with an inet_diag_msg.
type diagReply struct {
	Header                               unix.NlMsghdr
	Family, State, Timer, Retransmits    uint8
	ID                                   socketID
	Expires, Unread, Unsent, User, Inode uint32
}

// ownerByNetlink asks the kernel for the user of the one socket that leads from one address to the other.
func ownerByNetlink(from, to netip.AddrPort) (uid uint32, err error) {
	request := diagRequest{
		Header: unix.NlMsghdr{Len: uint32(binary.Size(diagRequest{})), Type: unix.SOCK_DIAG_BY_FAMILY, Flags: unix.NLM_F_REQUEST},
		Family: unix.AF_INET6, Protocol: unix.IPPROTO_TCP, States: math.MaxUint32,
		ID: socketID{Cookie: [2]uint32{math.MaxUint32, math.MaxUint32}},
	}
	if from.Addr().Is4() {
		request.Family = unix.AF_INET
	}
	binary.BigEndian.PutUint16(request.ID.FromPort[:], from.Port())
	binary.BigEndian.PutUint16(request.ID.ToPort[:], to.Port())
	copy(request.ID.From[:], from.Addr().AsSlice())
	copy(request.ID.To[:], to.Addr().AsSlice())
	message, err := binary.Append(nil, binary.NativeEndian, request)
	if err != nil {
		return 0, err
	}

	kernel, err := unix.Socket(unix.AF_NETLINK, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, unix.NETLINK_SOCK_DIAG)
	if err != nil {
		return 0, err
	}
	defer func() { err = errors.Join(err, unix.Close(kernel)) }()
	if err := unix.Sendto(kernel, message, 0, &unix.SockaddrNetlink{Family: unix.AF_NETLINK}); err != nil {
		return 0, err
	}
	// The kernel has answered by the time that the send returns.
	answer := make([]byte, 1024)
	size, _, err := unix.Recvfrom(kernel, answer, unix.MSG_DONTWAIT)
	if err != nil {
		return 0, err
	}
	var reply diagReply
	_, err = binary.Decode(answer[:size], binary.NativeEndian, &reply)
	// With no such connection, the kernel offers a listener on the caller's port, which leads to no port.
	if err != nil || reply.Header.Type != unix.SOCK_DIAG_BY_FAMILY || reply.ID.ToPort != request.ID.ToPort || reply.Inode == 0 {
		return 0, errNoOwner
	}
	return reply.User, nil
}
