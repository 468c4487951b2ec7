package daemon

import (
	"errors"
	"testing"

	"github.com/toolpool/toolpool/classify"
	"github.com/toolpool/toolpool/pool"
)

func TestReloadIsRefusedDuringADrain(t *testing.T) {
	t.Parallel()
	_, _, err := (&daemon{draining: true}).reload("SIGHUP")
	if failure, _ := errors.AsType[*pool.Failure](err); failure == nil || failure.Reason != classify.ShuttingDown {
		t.Errorf("got %v", err)
	}
}
