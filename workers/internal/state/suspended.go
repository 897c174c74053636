package state

import "fmt"

// CheckAwake fails if a process that holds one of the locks is suspended. Such a
// process serves nobody, and nobody can take its place.
func (f Folder) CheckAwake(locks ...Lock) error {
	for _, lock := range locks {
		if pid, found := lock.suspendedHolder(); found {
			return fmt.Errorf("the poolroll that holds %s, process %d, is suspended; resume it with fg in its terminal or with kill -CONT %[2]d, "+
				"or end it with kill -KILL %[2]d, after which the next command carries on from where it was", f, pid)
		}
	}
	return nil
}
