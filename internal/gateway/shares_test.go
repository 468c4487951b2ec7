package gateway

import (
	"testing"

	"github.com/toolpool/toolpool/internal/access"
	"github.com/toolpool/toolpool/pool"
)

func TestOneUserLeavesWatchesForOthers(t *testing.T) {
	t.Parallel()
	p, err := pool.New(pool.Options{StateDir: t.TempDir()})
	if err != nil {
		t.Fatal(err)
	}
	g, err := New(p, Options{})
	if err != nil {
		t.Fatal(err)
	}
	defer g.Shutdown(t.Context())
	var open []func()
	watch := func(user string) bool {
		leave, err := g.enterWatch(t.Context(), g.Identify(access.Credentials{User: user}))
		if err == nil {
			open = append(open, leave)
		}
		return err == nil
	}
	for more := true; more; {
		more = watch("ada")
	}
	if got := int64(len(open)); got != g.maxWatchers()/2 || !watch("bob") {
		t.Errorf("one user got %d of %d watches", got, g.maxWatchers())
	}
	for _, leave := range open {
		leave()
	}
	if left := g.limits.watchersOf.open; len(left) != 0 || g.limits.watchers.Load() != 0 {
		t.Errorf("%v are still counted", left)
	}
}
