package daemon

import (
	"testing"

	"github.com/toolpool/toolpool/internal/config"
	"github.com/toolpool/toolpool/internal/store"
)

func TestValkeyKeepsOnlyStartedCallsUnlessHistoryIsSet(t *testing.T) {
	valkey, file := store.Location{URL: "redis://127.0.0.1"}, store.Location{File: "calls.db"}
	for _, test := range []struct {
		store       store.Location
		history     config.History
		onlyStarted bool
	}{
		{valkey, config.History{}, true},
		{valkey, config.History{On: true}, false},
		{file, config.History{}, false},
		{file, config.History{Off: true}, true},
	} {
		if got := (&daemon{store: test.store}).historyLimits(&config.File{History: test.history}); got.OnlyStarted != test.onlyStarted {
			t.Errorf("%+v gave %+v", test, got)
		}
	}
}
