package pool

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

func TestNoTypeHasMoreThan30Methods(t *testing.T) {
	receiver := regexp.MustCompile(`(?m)^func \((?:\w+ )?\*?(\w+)`)
	own, _ := filepath.Glob("*.go")
	below, _ := filepath.Glob("internal/*/*.go")
	methods := map[string]int{}
	for _, file := range append(own, below...) {
		if strings.HasSuffix(file, "_test.go") {
			continue
		}
		source, err := os.ReadFile(file)
		if err != nil {
			t.Fatal(err)
		}
		for _, match := range receiver.FindAllSubmatch(source, -1) {
			methods[filepath.Join(filepath.Dir(file), string(match[1]))]++
		}
	}
	if methods["Pool"] == 0 {
		t.Fatal("the source was not found")
	}
	for name, count := range methods {
		if count > 30 {
			t.Errorf("%s has %d methods. Move those that share some of its state to a type that owns that state.", name, count)
		}
	}
}
