package daemon

import (
	"errors"
	"testing"
)

func TestTheMemoryLimitComesFromTheFileOrTheContainer(t *testing.T) {
	container := func() (uint64, error) { return 640 << 20, nil }
	none := func() (uint64, error) { return 0, errors.New("memory is not limited") }
	for want, got := range map[int64]int64{1 << 30: memoryLimit(1<<30, container), 512 << 20: memoryLimit(0, container), 2 << 30: memoryLimit(0, none)} {
		if got != want {
			t.Errorf("got %d, want %d", got, want)
		}
	}
}
