package pool

import (
	"log/slog"

	"github.com/toolpool/toolpool/internal/store"
	"github.com/toolpool/toolpool/internal/store/file"
	"github.com/toolpool/toolpool/internal/store/memory"
	"github.com/toolpool/toolpool/internal/store/valkey"
)

// openStore returns the store that setting names. It keeps at most size bytes in
// this process.
func openStore(setting string, size int, logger *slog.Logger) (store.Store, error) {
	switch at := store.ParseLocation(setting); {
	case at.File != "":
		return file.Open(at.File, size, logger)
	case at.URL != "":
		return valkey.Open(at.URL, size, logger)
	default:
		return memory.New(size), nil
	}
}
