package state

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/user"
	"path/filepath"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"
)

// leastRoom is about what a new database takes.
const leastRoom = 1 << 20

// CheckOwner refuses a folder of another user's. That user could give it work to
// do with this one's credentials, and could not open the files that this one made.
func (f Folder) CheckOwner() error {
	info, err := os.Stat(string(f))
	// Create deals with a folder that is missing or shared.
	if err != nil || info.Mode()&fs.ModeSticky != 0 || ownerOf(info) == os.Geteuid() {
		return nil
	}
	return fmt.Errorf("the state folder %s belongs to %s; run poolroll as that user, or set POOLROLL_STATE_DIR to a folder of your own. "+
		"If this one should be yours, run sudo chown -R %d %[1]q", f, userName(ownerOf(info)), os.Geteuid())
}

// CheckWritable says what would keep the servers from writing, and how to mend it.
func (f Folder) CheckWritable() error {
	for _, path := range []string{f.Database(), f.Database() + "-wal", f.Database() + "-shm", f.Streams()} {
		if err := filepath.WalkDir(path, checkAccess); err != nil {
			return f.Explain(err)
		}
	}
	return f.Explain(f.tryWriting())
}

// checkAccess opens nothing: to close the database would drop SQLite's locks on it.
func checkAccess(path string, _ fs.DirEntry, _ error) error {
	if err := unix.Access(path, unix.R_OK|unix.W_OK); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return &fs.PathError{Op: "write", Path: path, Err: err}
	}
	return nil
}

// tryWriting also meets a quota, which the disk's count of free blocks leaves out.
func (f Folder) tryWriting() error {
	trial, err := os.CreateTemp(string(f), "trial")
	if err != nil {
		return err
	}
	removeErr := os.Remove(trial.Name())
	_, err = trial.Write(make([]byte, leastRoom))
	return errors.Join(err, removeErr, trial.Close())
}

// WriteError is a known reason why the folder cannot be written, with its remedy.
type WriteError string

func (e WriteError) Error() string { return string(e) }

// Explain makes a WriteError of a file's error if it can, and returns any other as it is.
func (f Folder) Explain(err error) error {
	failure, ofFile := errors.AsType[*fs.PathError](err)
	switch {
	case !ofFile:
		return err
	case errors.Is(err, syscall.ENOSPC), errors.Is(err, syscall.EDQUOT):
		return WriteError(fmt.Sprintf("the disk of the state folder %s is full (%v); free some space there, but delete nothing in that folder except its logs", f, failure.Err))
	case errors.Is(err, syscall.EROFS):
		return WriteError(fmt.Sprintf("the state folder %s is on a read-only file system; mount it for writing, or copy the folder to another disk and set POOLROLL_STATE_DIR to the copy", f))
	case !errors.Is(err, fs.ErrPermission):
		return err
	}
	path := failure.Path
	info, statErr := os.Stat(path)
	if statErr != nil && filepath.Dir(path) == string(f) {
		path = string(f)
		info, statErr = os.Stat(path)
	}
	switch {
	case statErr != nil:
		return err
	case ownerOf(info) != os.Geteuid():
		return WriteError(fmt.Sprintf("%s belongs to %s, and you may not write to it; take it back with sudo chown -R %d %q", path, userName(ownerOf(info)), os.Geteuid(), f))
	case info.Mode().Perm()&0o600 != 0o600, info.IsDir() && info.Mode().Perm()&0o100 == 0:
		return WriteError(fmt.Sprintf("%s has the mode %#o, so you may not write to it; allow that with chmod -R u+rwX %q", path, info.Mode().Perm(), f))
	}
	return err
}

func ownerOf(info fs.FileInfo) int { return int(info.Sys().(*syscall.Stat_t).Uid) }

func userName(uid int) string {
	id := strconv.Itoa(uid)
	if account, err := user.LookupId(id); err == nil {
		return account.Username
	}
	return "user " + id
}
