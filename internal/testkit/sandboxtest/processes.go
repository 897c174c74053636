package sandboxtest

import (
	"bytes"
	"os"
	"path/filepath"
	"strconv"
)

// ProcessesAt returns the IDs of the processes whose home is under dir, as those of a rehearsal are under its TMPDIR.
// It finds none where there is no /proc.
func ProcessesAt(dir string) (ids []int) {
	files, _ := filepath.Glob("/proc/[0-9]*/environ") // The pattern is sound.
	for _, file := range files {
		// Another user's process cannot be read, nor one that has just ended.
		if variables, err := os.ReadFile(file); err == nil && bytes.Contains(variables, []byte("HOME="+dir+"/")) {
			id, _ := strconv.Atoi(filepath.Base(filepath.Dir(file)))
			ids = append(ids, id)
		}
	}
	return ids
}
