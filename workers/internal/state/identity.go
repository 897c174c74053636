package state

import (
	"crypto/sha256"
	"fmt"
	"os"
	"syscall"
)

// Identity tells the folder from its copies. It stays the same when the folder is renamed on its disk.
func (f Folder) Identity() (string, error) {
	host, err := os.Hostname()
	if err != nil {
		return "", err
	}
	var folder syscall.Stat_t
	if err := syscall.Stat(string(f), &folder); err != nil {
		return "", fmt.Errorf("stat %s: %w", f, err)
	}
	// A cloned machine has all the rest. Only Linux has this.
	boot, _ := os.ReadFile("/proc/sys/kernel/random/boot_id")
	digest := sha256.Sum256(fmt.Appendf(nil, "%s %s %d %d", host, boot, folder.Dev, folder.Ino))
	return fmt.Sprintf("%x", digest[:8]), nil
}
