package store

import (
	"errors"
	"log/slog"
)

// Open returns the store at url, or one in memory if url is empty.
func Open(url string, _ *slog.Logger) (Store, error) {
	if url != "" {
		return nil, errors.New("store: only the memory store is supported")
	}
	return newMemory(defaultLimits), nil
}
