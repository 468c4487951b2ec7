package pool

import (
	"log/slog"

	"github.com/toolpool/toolpool/internal/store"
	"github.com/toolpool/toolpool/internal/store/memory"
	"github.com/toolpool/toolpool/internal/store/valkey"
)

// openStore returns the store that url names. It keeps at most size bytes in
// this process.
func openStore(url string, size int, logger *slog.Logger) (store.Store, error) {
	if url == "" {
		return memory.New(size), nil
	}
	return valkey.Open(url, size, logger)
}
