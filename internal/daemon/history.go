package daemon

import (
	"fmt"

	"github.com/toolpool/toolpool/internal/config"
	"github.com/toolpool/toolpool/internal/history"
)

// historySuffix makes the path of the history's file from that of the store's.
const historySuffix = ".history"

// openRecords opens the history beside the store, and the audit log if there is one.
func (d *daemon) openRecords() (err error) {
	if path := d.first.AuditLog; path != "" {
		if d.audit, err = history.OpenAudit(path, d.Logger); err != nil {
			return fmt.Errorf("audit_log: %w", err)
		}
	}
	storage := history.InMemory()
	if d.store.File != "" {
		storage = history.InFile(d.store.File+historySuffix, d.Logger)
	} else if d.store.URL != "" {
		if storage, err = history.InValkey(d.store.URL); err != nil {
			return err
		}
	}
	d.history = history.New(storage, d.historyLimits(d.first), d.Logger)
	return nil
}

func (d *daemon) historyLimits(file *config.File) history.Limits {
	return history.Limits{
		Keep: file.History.Keep, MaxBytes: file.History.MaxSize, CallTTL: file.Pool.CallTTL,
		// A Valkey may have been sized for keys alone.
		OnlyStarted: file.History.Off || d.store.URL != "" && !file.History.On,
	}
}

// closeRecords comes after the fronts have closed, since requests are recorded as they end.
func (d *daemon) closeRecords() {
	if d.history != nil {
		d.history.Close()
	}
	if d.audit != nil {
		d.audit.Close()
	}
}
