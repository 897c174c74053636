package state

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

// suspendedHolder asks the kernel, so it also finds a release that leaves no word of
// its process. It finds none in another PID namespace.
func (l Lock) suspendedHolder() (pid int, found bool) {
	locks, err := os.ReadFile("/proc/locks")
	if err != nil {
		return 0, false
	}
	for line := range strings.Lines(string(locks)) {
		// 1: FLOCK ADVISORY WRITE PID DEVICE:INODE 0 EOF
		row := strings.Fields(line)
		if len(row) < 5 || row[1] != "FLOCK" || row[3] != "WRITE" {
			continue
		}
		if pid, err := strconv.Atoi(row[4]); err == nil && isSuspended(pid) && l.isHeldBy(pid) {
			return pid, true
		}
	}
	return 0, false
}

func isSuspended(pid int) bool {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	return err == nil && strings.Contains(string(status), "\nState:\tT")
}

// isHeldBy goes by open files, since on some file systems the device in /proc/locks is not that of stat.
func (l Lock) isHeldBy(pid int) bool {
	lock, err := os.Stat(string(l))
	if err != nil {
		return false
	}
	files, _ := filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", pid)) // Only a bad pattern fails.
	return slices.ContainsFunc(files, func(path string) bool {
		file, err := os.Stat(path)
		if err != nil || !os.SameFile(file, lock) {
			return false
		}
		details, err := os.ReadFile(fmt.Sprintf("/proc/%d/fdinfo/%s", pid, filepath.Base(path)))
		return err == nil && strings.Contains(string(details), " WRITE ")
	})
}
