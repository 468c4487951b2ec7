package auth

import (
	"context"
	"errors"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"time"

	"github.com/gofrs/flock"

	"github.com/toolpool/toolpool/internal/statedir"
)

const maxRecordBytes = 1 << 20

// NewFileVault keeps each record in a file under dir, or under the user's state
// directory if dir is empty. It does no I/O until it is used.
func NewFileVault(dir string) Vault {
	return fileVault{dir: dir}
}

type fileVault struct{ dir string }

func (v fileVault) path(key string) (string, error) {
	dir := v.dir
	if dir == "" {
		var err error
		if dir, err = statedir.Path(); err != nil {
			return "", err
		}
	}
	return filepath.Join(dir, "oauth", url.QueryEscape(key)+".json"), nil
}

func (v fileVault) writablePath(key string) (string, error) {
	path, err := v.path(key)
	if err != nil {
		return "", err
	}
	return path, os.MkdirAll(filepath.Dir(path), 0o700)
}

func (v fileVault) Load(_ context.Context, key string) ([]byte, error) {
	path, err := v.path(key)
	if err != nil {
		return nil, err
	}
	record, err := readFile(path, maxRecordBytes)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return record, err
}

func (v fileVault) Save(_ context.Context, key string, record []byte) error {
	path, err := v.writablePath(key)
	if err != nil {
		return err
	}
	file, err := os.CreateTemp(filepath.Dir(path), ".saving-*") // mode 0600
	if err != nil {
		return err
	}
	_, err = file.Write(record)
	if err = errors.Join(err, file.Sync(), file.Close()); err == nil {
		err = os.Rename(file.Name(), path)
	}
	if err != nil {
		_ = os.Remove(file.Name())
		return err
	}
	// A crash of the host must not bring back a spent refresh token. Not every
	// system can sync a folder, and the record is saved either way.
	if dir, err := os.Open(filepath.Dir(path)); err == nil {
		_, _ = dir.Sync(), dir.Close()
	}
	return nil
}

// Lock uses the operating system's lock, which ends with its holder's process.
func (v fileVault) Lock(ctx context.Context, key string) (func(), error) {
	path, err := v.writablePath(key)
	if err != nil {
		return nil, err
	}
	lock := flock.New(path + ".lock")
	if _, err := lock.TryLockContext(ctx, 20*time.Millisecond); err != nil {
		return nil, err
	}
	return func() { _ = lock.Unlock() }, nil
}
