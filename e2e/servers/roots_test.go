package servers_test

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/toolpool/toolpool/e2e/internal/harness"
	pb "github.com/toolpool/toolpool/gen/toolpool/v1"
	"github.com/toolpool/toolpool/internal/testing/wait"
)

func TestFilesystemTakesItsDirectoriesFromRoots(t *testing.T) {
	t.Parallel()
	// The name has to be escaped in a file:// URI.
	dir := filepath.Join(t.TempDir(), "my notes #1")
	must(t, os.Mkdir(dir, 0o700))
	note := filepath.Join(dir, "note.txt")
	must(t, os.WriteFile(note, []byte("a note"), 0o600))
	c := serve(t, child(t, "node", harness.ReferenceServer("filesystem")), map[string]any{"roots": []string{dir}})

	// The server asks once the handshake is over, and serves calls meanwhile.
	wait.Until(t, "the root to be allowed", func() bool {
		return strings.Contains(text(c.call("list_allowed_directories", `{}`)), dir)
	})
	equal(t, "file", text(c.call("read_text_file", `{"path":`+strconv.Quote(note)+`}`)), "a note")
}

func TestFilesystemNamesAMistypedPath(t *testing.T) {
	t.Parallel()
	missing := filepath.Join(t.TempDir(), "Docmuents")
	c := serve(t, child(t, "node", harness.ReferenceServer("filesystem"), missing), nil)
	var stderr string
	wait.Until(t, "the server to give up", func() bool {
		reply, err := c.Tools.GetServer(c.ctx, &pb.GetServerRequest{Name: name})
		must(t, err)
		stderr = reply.StderrTail
		return strings.Contains(stderr, "None of the specified directories")
	})
	contains(t, stderr, "Cannot access directory "+missing)
}
