package pool

import (
	"fmt"
	"log/slog"

	"github.com/toolpool/toolpool/internal/seal"
	"github.com/toolpool/toolpool/internal/store"
	"github.com/toolpool/toolpool/internal/store/file"
	"github.com/toolpool/toolpool/internal/store/memory"
	"github.com/toolpool/toolpool/internal/store/sealed"
	"github.com/toolpool/toolpool/internal/store/valkey"
	"github.com/toolpool/toolpool/internal/upstream/auth"
)

// openStore returns the store that options name, and the vault that goes with it. The
// store keeps at most size bytes in this process.
func openStore(options Options, size int, logger *slog.Logger) (store.Store, auth.Vault, error) {
	keys, err := seal.Parse(options.StoreKey)
	if err != nil {
		return nil, nil, fmt.Errorf("store_key: %w", err)
	}
	var backend sealed.Backend
	vault := auth.NewFileVault(options.StateDir)
	switch at := store.ParseLocation(options.Store); {
	case at.File != "":
		backend, err = file.Open(at.File, size, logger)
	case at.URL != "":
		var shared *valkey.Store
		shared, err = valkey.Open(at.URL, size, logger)
		backend, vault = shared, shared
	default:
		return memory.New(size), auth.Sealed(vault, keys), nil
	}
	if err != nil {
		return nil, nil, err
	}
	opened, err := sealed.Open(backend, keys, logger)
	return opened, auth.Sealed(vault, keys), err
}
