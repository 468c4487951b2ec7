//go:build unix

package daemon

import (
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"
)

// A reload that waits for a writer would also hold up the shutdown.
func TestAPipeIsNotReadAgain(t *testing.T) {
	path := filepath.Join(t.TempDir(), "toolpool.yaml")
	if err := syscall.Mkfifo(path, 0o600); err != nil {
		t.Fatal(err)
	}
	d := &daemon{Options: Options{ConfigPath: path}}
	refused := make(chan error, 1)
	go func() {
		_, _, err := d.reload("test")
		refused <- err
	}()
	select {
	case err := <-refused:
		if err == nil || !strings.Contains(err.Error(), "not a regular file") {
			t.Errorf("got %v, want a refusal", err)
		}
	case <-time.After(10 * time.Second):
		t.Fatal("the reload waits for a writer")
	}
}
