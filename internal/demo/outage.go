package demo

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"
)

// maxDownSeconds bounds the outage that the tool "crash" can ask for.
const maxDownSeconds = 300

// outageMark names an empty file whose time says how long the server stays down. It has
// to outlive this process, and belongs to the toolpool that started it.
func outageMark() string {
	return filepath.Join(os.TempDir(), fmt.Sprintf("toolpool-demo-outage-%d", os.Getppid()))
}

func beginOutage(length time.Duration) error {
	mark, err := os.OpenFile(outageMark(), os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	return errors.Join(mark.Close(), os.Chtimes(mark.Name(), time.Time{}, time.Now().Add(length)))
}

// checkOutage fails until an outage is over.
func checkOutage() error {
	if mark, err := os.Lstat(outageMark()); err == nil {
		if left := time.Until(mark.ModTime()); left > 0 && left <= maxDownSeconds*time.Second {
			return fmt.Errorf("the demo was asked to stay down for another %s", left.Round(time.Second))
		}
		_ = os.Remove(outageMark()) // A mark that stays is only passed over again.
	}
	return nil
}
