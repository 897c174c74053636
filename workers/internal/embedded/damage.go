package embedded

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"strings"
	"time"

	"modernc.org/sqlite"
	sqlitecodes "modernc.org/sqlite/lib"
)

// CheckDatabase fails only if it finds the database damaged. It changes nothing and
// is safe beside a server, but it reads every page, so it is for after a failure.
func CheckDatabase(ctx context.Context, path string) error {
	if err := checkNotEmpty(path); err != nil {
		return err
	}
	database, err := sql.Open("sqlite", "file:"+(&url.URL{Path: path}).EscapedPath()+"?mode=ro")
	if err != nil {
		return nil
	}
	defer func() { _ = database.Close() }() // Nothing was written.
	var verdict string
	err = database.QueryRowContext(ctx, "PRAGMA quick_check(1)").Scan(&verdict)
	if failure, ok := errors.AsType[*sqlite.Error](err); ok {
		if code := failure.Code() & 0xff; code == sqlitecodes.SQLITE_CORRUPT || code == sqlitecodes.SQLITE_NOTADB {
			return damagedDatabase(path, failure.Error())
		}
	}
	if err != nil || verdict == "ok" || ctx.Err() != nil {
		return nil
	}
	// A line that names the database comes before the finding.
	return damagedDatabase(path, verdict[strings.LastIndexByte(verdict, '\n')+1:])
}

// checkNotEmpty goes before SQLite, which would take an empty file for a new
// database, and delete its write-ahead log.
func checkNotEmpty(path string) error {
	if info, err := os.Stat(path); err == nil && info.Size() == 0 {
		return damagedDatabase(path, "it is empty")
	}
	return nil
}

func damagedDatabase(path, sign string) error {
	return fmt.Errorf("cannot open %s, which is damaged (%s); stop any poolroll that uses it, and restore it from a backup or move it away. "+
		"Without it the history of upgrades is gone: run an unfinished one again, or undo it with poolroll cleanup", path, sign)
}

// DamagedStreams explains a failure of NATS to load what is in dir.
func DamagedStreams(dir string, cause error) error {
	return fmt.Errorf("NATS cannot use %s, which seems damaged; move it away, and poolroll makes a new one. "+
		"Upgrades carry on, and only past events, dead letters and triggers' waiting events stay behind in it: %w", dir, cause)
}

// setAsideLog keeps the write-ahead log of a database that was moved away. SQLite
// would delete it, or play it into the new database.
func setAsideLog(path string) error {
	err := os.Rename(path+"-wal", path+"-wal."+time.Now().UTC().Format("20060102T150405.000"))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}
