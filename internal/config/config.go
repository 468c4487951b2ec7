// Package config reads toolpool's own configuration and the files in which
// other MCP clients list their servers.
//
// Package syntax parses every format into the same tree, and package dialect says
// which client a file belongs to. This package holds the schema: it decodes the
// tree by tables of keys. The top-level keys are in document.go, a server's keys
// in server.go, and other clients' keys in the client_*.go files.
package config

import (
	"errors"
	"fmt"
	"time"

	"github.com/toolpool/toolpool/internal/access"
	"github.com/toolpool/toolpool/internal/config/syntax"
	"github.com/toolpool/toolpool/internal/config/units"
	"github.com/toolpool/toolpool/pool"
)

// DefaultDrainTimeout applies unless a file sets drain_timeout.
const DefaultDrainTimeout = 30 * time.Second

const defaultIdempotencyTTL, defaultCallTTL = 10 * time.Minute, 24 * time.Hour

// File is a configuration file together with the files that it imports.
type File struct {
	// Listen is empty unless the file sets it.
	Listen        string
	HTTP          HTTP
	TLS           TLS
	DrainTimeout  time.Duration
	MetricsListen string
	Store         string
	// StoreKey holds the keys of store_key, with commas between.
	StoreKey string
	// MemoryLimit is 0 unless the file sets it.
	MemoryLimit int64
	History     History
	// AuditLog is a path, "stderr" or empty.
	AuditLog string
	Callers  []access.Caller
	Pool     pool.Config

	// Sources holds the absolute path of every file that was read or looked for,
	// the main one first.
	Sources  []string
	Problems []Problem

	// dialects names the dialect of each source that lists servers.
	dialects map[string]string
}

// TLS names the PEM files of the gRPC and HTTP listeners.
type TLS struct {
	CertFile     string
	KeyFile      string
	ClientCAFile string
}

// Options says how to read a file.
type Options struct {
	// Dialect is one of [Dialects], or empty to detect it. It applies to the main
	// file; an import names its own.
	Dialect string
}

// Load reads the file at path. An error means that it must not be used at all;
// lesser mistakes are in [File.Problems].
func Load(path string, opts Options) (*File, error) {
	forced, err := dialectNamed(opts.Dialect)
	if err != nil {
		return nil, err
	}
	l := newLoader()
	r := &reader{loader: l}
	root, err := l.open(path, forced)
	if err != nil {
		return nil, err
	}
	r.document(root, scope{})
	if l.exhausted() {
		return nil, fmt.Errorf("%s: with its aliases, defaults, variables and imports filled in, the file is over the limit of %s",
			syntax.Printable(path), units.FormatSize(maxExpandedBytes))
	}
	var fatal []error
	for _, problem := range r.errors {
		fatal = append(fatal, errors.New(problem.String()))
	}
	if fatal != nil {
		return nil, errors.Join(fatal...)
	}
	return l.file, nil
}
