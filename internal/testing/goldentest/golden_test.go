//go:build valkey

package goldentest

import (
	"context"
	"encoding/json"
	"flag"
	"os"
	"path/filepath"
	"testing"

	"github.com/toolpool/toolpool/internal/testing/valkeytest"
	"github.com/toolpool/toolpool/pool"
)

var writeTo = flag.String("write", "", "first write golden files into this folder")

// eachRelease runs a test on the folder of each release.
func eachRelease(t *testing.T, write, test func(t *testing.T, dir string)) {
	t.Parallel()
	if *writeTo != "" {
		must(t, os.MkdirAll(*writeTo, 0o755))
		write(t, *writeTo)
	}
	dirs, _ := filepath.Glob("testdata/*")
	if len(dirs) == 0 {
		t.Fatal("there are no golden files")
	}
	for _, dir := range dirs {
		t.Run(filepath.Base(dir), func(t *testing.T) { test(t, dir) })
	}
}

func newPool(t *testing.T, options pool.Options, server pool.ServerConfig) *pool.Pool {
	p, err := pool.New(options)
	must(t, err)
	t.Cleanup(func() {
		now, cancel := context.WithCancel(context.Background())
		cancel()
		p.Shutdown(now)
	})
	p.Configure(pool.Config{Servers: map[string]pool.ServerConfig{"shop": server}})
	return p
}

// records holds the fields of each hash in Valkey, by its name.
type records map[string]map[string]string

func dump(t *testing.T, v *valkeytest.Server, pattern string) records {
	names, err := v.Do("KEYS", pattern).AsStrSlice()
	must(t, err)
	all := records{}
	for _, name := range names {
		all[name], err = v.Do("HGETALL", name).AsStrMap()
		must(t, err)
	}
	return all
}

// restore starts a Valkey that holds the records.
func restore(t *testing.T, all records) *valkeytest.Server {
	v := valkeytest.Start(t)
	for name, fields := range all {
		command := []string{"HSET", name}
		for field, value := range fields {
			command = append(command, field, value)
		}
		v.Do(command...)
	}
	return v
}

func save(t *testing.T, path string, value any) {
	data, err := json.MarshalIndent(value, "", "  ")
	must(t, err)
	must(t, os.WriteFile(path, append(data, '\n'), 0o644))
}

func load[T any](t *testing.T, path string) (value T) {
	data, err := os.ReadFile(path)
	must(t, err)
	must(t, json.Unmarshal(data, &value))
	return value
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
