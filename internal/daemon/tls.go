package daemon

import (
	"crypto/tls"
	"fmt"
	"log/slog"
	"sync"

	"github.com/toolpool/toolpool/internal/config"
	"github.com/toolpool/toolpool/internal/pemfile"
)

// certificates follows the TLS files as they are rotated.
type certificates struct {
	files  config.TLS
	logger *slog.Logger

	mu     sync.Mutex
	config *tls.Config
	// loaded identifies the files that config came from. warned identifies the last
	// bad ones, so that they are logged only once.
	loaded, warned stamps
}

// newTLSConfig returns nil if files is empty.
func newTLSConfig(files config.TLS, logger *slog.Logger) (_ *tls.Config, err error) {
	if files == (config.TLS{}) {
		return nil, nil
	}
	c := &certificates{files: files, logger: logger}
	c.loaded = c.stamp()
	if c.config, err = readTLS(files); err != nil {
		return nil, err
	}
	return &tls.Config{MinVersion: tls.VersionTLS12, GetConfigForClient: c.forHandshake}, nil
}

func (c *certificates) stamp() stamps {
	return stamp([]string{c.files.CertFile, c.files.KeyFile, c.files.ClientCAFile})
}

// forHandshake keeps the last good files while a rotation is half done.
func (c *certificates) forHandshake(*tls.ClientHelloInfo) (*tls.Config, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	now := c.stamp()
	if now.equal(c.loaded) {
		return c.config, nil
	}
	if rotated, err := readTLS(c.files); err == nil {
		c.config, c.loaded = rotated, now
		c.logger.Info("the TLS files were read again")
	} else if !now.equal(c.warned) {
		c.warned = now
		c.logger.Warn("the TLS files changed but cannot be used; the earlier ones stay", "error", err)
	}
	return c.config, nil
}

func readTLS(files config.TLS) (*tls.Config, error) {
	certificate, err := pemfile.ReadKeyPair(files.CertFile, files.KeyFile)
	if err != nil {
		return nil, fmt.Errorf("certificate %s with key %s: %w", files.CertFile, files.KeyFile, err)
	}
	cfg := &tls.Config{
		MinVersion:   tls.VersionTLS12,
		Certificates: []tls.Certificate{certificate},
		NextProtos:   []string{"h2"},
		// A resumed session would outlive the files that it was made under.
		SessionTicketsDisabled: true,
	}
	if files.ClientCAFile != "" {
		// Callers with a token, and health checks, come without a certificate.
		cfg.ClientAuth = tls.VerifyClientCertIfGiven
		if cfg.ClientCAs, err = pemfile.ReadCAs(files.ClientCAFile); err != nil {
			return nil, err
		}
	}
	return cfg, nil
}
