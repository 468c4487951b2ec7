//go:build unix && valkey

package cli

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/toolpool/toolpool/internal/testing/valkeytest"
)

func TestStoreKeyWithValkey(t *testing.T) {
	t.Parallel()
	testStoreKey(t, func() (string, func() string) {
		dir := t.TempDir()
		server := valkeytest.Start(t, "--dir", dir, "--appendfsync", "always", "--rdbcompression", "no")
		// The append-only file also has what was written and then replaced.
		return server.URL(), func() (all string) {
			server.Do("SAVE")
			logs, _ := filepath.Glob(filepath.Join(dir, "appendonlydir", "*"))
			for _, path := range append(logs, filepath.Join(dir, "dump.rdb")) {
				content, err := os.ReadFile(path)
				must(t, err)
				all += string(content)
			}
			return all
		}
	})
}
