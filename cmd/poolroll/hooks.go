package main

import (
	"fmt"
	"os"
	"path/filepath"

	"github.com/poolroll/poolroll/internal/rules/spec"
)

// readHookFiles puts each hook's Job into the upgrade, since a worker may have none of this machine's files.
func readHookFiles(file spec.Upgrade, folder string) error {
	return spec.EachHook(file, func(hook *spec.Hook) error {
		if hook.File == "" {
			return nil
		}
		path := hook.File
		if !filepath.IsAbs(path) {
			path = filepath.Join(folder, path)
		}
		opened, err := os.Open(path)
		if err != nil {
			return fmt.Errorf("hook %s: %w", hook.Name, err)
		}
		defer func() { _ = opened.Close() }() // Nothing was written.
		if hook.Manifest, err = spec.ReadManifest(opened); err == nil {
			_, err = spec.JobOf(hook.Manifest)
		}
		if err != nil {
			return fmt.Errorf("hook %s: %s: %w", hook.Name, path, err)
		}
		hook.File = ""
		return nil
	})
}
