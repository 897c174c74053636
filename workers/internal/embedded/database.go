package embedded

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"time"

	enumspb "go.temporal.io/api/enums/v1"
	"go.temporal.io/server/common/config"
	sqliteplugin "go.temporal.io/server/common/persistence/sql/sqlplugin/sqlite"
	sqliteschema "go.temporal.io/server/schema/sqlite"
	"google.golang.org/protobuf/types/known/durationpb"
)

const retention = 90 * 24 * time.Hour

// openDatabase readies the database for a server. A fault that the server found
// for itself would come with pages of diagnostics on the terminal.
func openDatabase(path string, keywords []string) (*config.SQL, error) {
	if err := checkNotEmpty(path); err != nil {
		return nil, err
	}
	if err := createDatabase(path); err != nil {
		return nil, fmt.Errorf("create %s: %w", path, err)
	}
	// A commit survives the death of the process, and waits for no disk.
	store := sqliteConfig(path, map[string]string{
		"mode": "rw", "busy_timeout": "10000", "journal_mode": "wal", "synchronous": "normal", "cache_size": "-32768",
	})
	if err := ensureNamespace(store, keywords); err != nil {
		return nil, fmt.Errorf("cannot open %s; if it is damaged, restore it or move it away: %w", path, err)
	}
	return store, nil
}

// createDatabase builds a missing database elsewhere and moves it into place,
// so that a crash never leaves half a schema.
func createDatabase(path string) (err error) {
	if _, err := os.Stat(path); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err := setAsideLog(path); err != nil {
		return err
	}
	workshop := path + ".new"
	if err := os.MkdirAll(workshop, 0o700); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(workshop)) }()

	// Temporal keeps one connection for each file name until the process ends,
	// so a name is never used twice.
	draft, err := os.OpenFile(filepath.Join(workshop, rand.Text()), os.O_CREATE|os.O_WRONLY, 0o600)
	if err != nil {
		return err
	}
	store := sqliteConfig(draft.Name(), map[string]string{"mode": "rw", "journal_mode": "memory", "synchronous": "off"})
	if err := errors.Join(sqliteschema.SetupSchema(store), draft.Sync(), draft.Close()); err != nil {
		return err
	}
	return os.Rename(draft.Name(), path)
}

func ensureNamespace(store *config.SQL, keywords []string) error {
	attributes := map[string]enumspb.IndexedValueType{}
	for _, name := range keywords {
		attributes[name] = enumspb.INDEXED_VALUE_TYPE_KEYWORD
	}
	namespace, err := sqliteschema.NewNamespaceConfig(clusterName, Namespace, false, attributes)
	if err != nil {
		return err
	}
	namespace.Detail.Config.Retention = durationpb.New(retention)
	return sqliteschema.CreateNamespaces(store, namespace)
}

func sqliteConfig(path string, attributes map[string]string) *config.SQL {
	return &config.SQL{
		PluginName: sqliteplugin.PluginName,
		// Temporal pastes the name into a URI.
		DatabaseName:      (&url.URL{Path: path}).EscapedPath(),
		ConnectAttributes: attributes,
	}
}
