package history

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"
	"time"
)

// inOwnProcess is for a test that calls limitFiles, which would also hit the files
// that go test has this process write.
func inOwnProcess(t *testing.T, test func(path string)) {
	const variable = "HISTORY_TEST_CHILD"
	if os.Getenv(variable) != "" {
		test(filepath.Join(t.TempDir(), "history"))
		return
	}
	child := exec.Command(os.Args[0], "-test.v", "-test.run=^"+t.Name()+"$")
	child.Env = append(os.Environ(), variable+"=1")
	if output, err := child.CombinedOutput(); err != nil || !bytes.Contains(output, []byte("--- PASS")) {
		t.Errorf("%v:\n%s", err, output)
	}
}

// limitFiles runs work while every write past size fails, in the whole process.
func limitFiles(t *testing.T, size uint64, work func()) {
	var old syscall.Rlimit
	equal(t, syscall.Getrlimit(syscall.RLIMIT_FSIZE, &old), nil)
	equal(t, syscall.Setrlimit(syscall.RLIMIT_FSIZE, &syscall.Rlimit{Cur: size, Max: old.Max}), nil)
	defer func() { equal(t, syscall.Setrlimit(syscall.RLIMIT_FSIZE, &old), nil) }()
	work()
}

func TestRecordsWaitForRoomOnTheDisk(t *testing.T) {
	inOwnProcess(t, func(path string) {
		h, now := open(t, InFile(path, quiet), Limits{}), time.Now()
		h.Add(callAt(now, 1, Ordinary))
		h.Flush(t.Context())
		limitFiles(t, 0, func() {
			h.Add(callAt(now, 2, Ordinary))
			equal(t, numbers(t, h, Query{Limit: 10}), []int{1})
		})
		h.Close()
		equal(t, numbers(t, open(t, InFile(path, quiet), Limits{}), Query{Limit: 10}), []int{2, 1})
	})
}

func TestAFileThatFoundNoRoomIsMadeAtTheNextStart(t *testing.T) {
	inOwnProcess(t, func(path string) {
		limitFiles(t, 4096, func() { fill(t, path, Limits{}, time.Now(), 1) })
		fill(t, path, Limits{}, time.Now(), 2)
		equal(t, numbers(t, open(t, InFile(path, quiet), Limits{}), Query{Limit: 10}), []int{1, 0})
	})
}
