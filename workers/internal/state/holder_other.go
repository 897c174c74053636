//go:build !linux

package state

// suspendedHolder finds none, since only Linux says who holds an flock.
func (Lock) suspendedHolder() (pid int, found bool) { return 0, false }
