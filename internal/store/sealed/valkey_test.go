//go:build valkey

package sealed

import (
	"log/slog"
	"strings"
	"testing"

	"github.com/toolpool/toolpool/internal/store"
	"github.com/toolpool/toolpool/internal/store/memory"
	"github.com/toolpool/toolpool/internal/store/valkey"
	"github.com/toolpool/toolpool/internal/testing/sealtest"
	"github.com/toolpool/toolpool/internal/testing/storetest"
	"github.com/toolpool/toolpool/internal/testing/testlog"
	"github.com/toolpool/toolpool/internal/testing/valkeytest"
	"github.com/toolpool/toolpool/internal/testing/wait"
)

func replicaOf(t *testing.T, server *valkeytest.Server) Backend {
	backend, err := valkey.Open(server.URL(), memory.DefaultSize, discard)
	storetest.Must(t, err)
	return backend
}

func TestReplicasAgreeHalfwayThroughARotation(t *testing.T) {
	server := valkeytest.Start(t)
	a, b := mustOpen(t, replicaOf(t, server), oldKey, newKey), mustOpen(t, replicaOf(t, server), newKey, oldKey)
	for key, pair := range map[string][2]store.Store{"on a": {a, b}, "on b": {b, a}} {
		running := storetest.MustLease(t, pair[0], key)
		storetest.WantWait(t, pair[1], key)
		wantClaimError(t, pair[1], store.Request{Key: key, Fingerprint: "other"}, store.ErrKeyReused)
		running.Finish(storetest.Result)
		storetest.WantOutcome(t, pair[1], key, storetest.Result)
	}
}

func TestAReplicaWithoutTheKeyPassesAStartedCallOn(t *testing.T) {
	server := valkeytest.Start(t)
	first := mustOpen(t, replicaOf(t, server), oldKey)
	storetest.Hold(first)
	storetest.MustClaim(t, first, storetest.DurableRequest("k")).Leave()
	storetest.Must(t, first.Signal(t.Context(), "k", []byte("cancel")))
	first.Close()

	var log testlog.Buffer
	wrong, err := Open(unchecked{replicaOf(t, server)}, sealtest.Keys(t, newKey), slog.New(slog.NewTextHandler(&log, nil)))
	storetest.Must(t, err)
	t.Cleanup(wrong.Close)
	storetest.Hold(wrong)
	wait.Until(t, "the call is offered", func() bool { return strings.Contains(log.String(), "cannot be opened") })

	holder := storetest.Hold(mustOpen(t, replicaOf(t, server), oldKey))
	got := storetest.Next(t, holder.Adoptions)
	if payload, err := got.Lease.Payload(); string(payload) != "k" || got.Note != "pending" {
		t.Errorf("adopted %q with %q, %v", payload, got.Note, err)
	}
	if len(got.Signals) == 0 { // It may be put back just after the adoption.
		got.Signals = [][]byte{[]byte(strings.TrimPrefix(storetest.Next(t, holder.Signals), "k "))}
	}
	if string(got.Signals[0]) != "cancel" {
		t.Errorf("the signals are %q", got.Signals)
	}
}
