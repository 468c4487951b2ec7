package spelling

import (
	"slices"
	"testing"
)

func TestClosest(t *testing.T) {
	known := []string{"echo", "read_file", "read_files", "read_text_file", "write_file"}
	for name, want := range map[string][]string{
		"ehco":       {"echo"},
		"READ_FILES": {"read_files", "read_file"},
		"write":      {"write_file"},
		"launch":     nil,
	} {
		if got := Closest(name, known); !slices.Equal(got, want) {
			t.Errorf("%s: got %v, want %v", name, got, want)
		}
	}
}
