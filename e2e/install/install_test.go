// Package install_test gets toolpool as a user would, and runs the demo.
package install_test

import (
	"context"
	"crypto/sha256"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/toolpool/toolpool/e2e/internal/harness"
	pb "github.com/toolpool/toolpool/gen/toolpool/v1"
)

func TestArchive(t *testing.T) {
	const version, platform = "v0.0.1-test", runtime.GOOS + "_" + runtime.GOARCH
	const name = "toolpool_" + version + "_" + platform
	dir := t.TempDir()
	run(t, harness.Path("."), "make", "dist", "VERSION="+version, "PLATFORMS="+platform, "DIST="+dir)

	want := fmt.Sprintf("%x  %s.tar.gz\n", sha256.Sum256(read(t, dir, name+".tar.gz")), name)
	if got := string(read(t, dir, "toolpool_"+version+"_checksums.txt")); got != want {
		t.Errorf("checksums: got %q, want %q", got, want)
	}

	run(t, dir, "tar", "-xzf", name+".tar.gz")
	unpacked := filepath.Join(dir, name)
	run(t, unpacked, "diff", "-r", "proto", harness.Path("proto"))
	run(t, unpacked, "diff", "LICENSE", harness.Path("LICENSE"))
	binary := filepath.Join(unpacked, "toolpool")
	if got := run(t, dir, binary, "version"); !strings.Contains(got, version) {
		t.Errorf("version: got %q, want %s", got, version)
	}
	checkDemo(t, binary)
}

// A clone has only what is committed, so this finds a file that git ignores.
func TestGoInstall(t *testing.T) {
	clone, bin := t.TempDir(), t.TempDir()
	run(t, clone, "git", "clone", "--quiet", harness.Path("."), ".")
	t.Setenv("GOBIN", bin)
	run(t, clone, "go", "install", "./cmd/toolpool")
	if err := os.RemoveAll(clone); err != nil {
		t.Fatal(err)
	}
	checkDemo(t, filepath.Join(bin, "toolpool"))
}

func checkDemo(t *testing.T, binary string) {
	// With nothing on PATH, the demo can lean on no other program.
	tp := harness.Serve(t, harness.Options{Binary: binary, Args: []string{"--demo"}, Env: []string{"PATH=" + t.TempDir()}})
	ctx, cancel := context.WithTimeout(t.Context(), harness.Patience)
	defer cancel()
	result, err := tp.Tools.CallTool(ctx, &pb.CallToolRequest{
		Server: "demo", Tool: "echo", Args: &pb.CallToolRequest_ArgumentsJson{ArgumentsJson: `{"text":"installed"}`},
	})
	if err != nil || len(result.Content) != 1 || result.Content[0].GetText() != "installed" {
		t.Errorf("echo: got %v, %v", result, err)
	}
}

func run(t *testing.T, dir string, command ...string) string {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), command[0], command[1:]...)
	cmd.Dir = dir
	output, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", cmd, err, output)
	}
	return string(output)
}

func read(t *testing.T, dir, name string) []byte {
	t.Helper()
	data, err := os.ReadFile(filepath.Join(dir, name))
	if err != nil {
		t.Fatal(err)
	}
	return data
}
