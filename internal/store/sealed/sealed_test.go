package sealed

import (
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/toolpool/toolpool/internal/seal"
	"github.com/toolpool/toolpool/internal/store"
	"github.com/toolpool/toolpool/internal/store/file"
	"github.com/toolpool/toolpool/internal/store/memory"
	"github.com/toolpool/toolpool/internal/testing/sealtest"
	"github.com/toolpool/toolpool/internal/testing/storetest"
)

const oldKey, newKey = sealtest.Old, sealtest.New

var discard = slog.New(slog.DiscardHandler)

// disk is one store's file, which processes open one after the other.
type disk struct {
	*testing.T
	path string
}

func onDisk(t *testing.T, test func(disk)) {
	synctest.Test(t, func(t *testing.T) { test(disk{t, filepath.Join(t.TempDir(), "store.db")}) })
}

func (d disk) backend() Backend {
	backend, err := file.Open(d.path, memory.DefaultSize, discard)
	storetest.Must(d.T, err)
	return backend
}

func (d disk) open(keys ...string) *Store { return mustOpen(d.T, d.backend(), keys...) }

func mustOpen(t *testing.T, backend Backend, keys ...string) *Store {
	t.Helper()
	s, err := Open(backend, sealtest.Keys(t, keys...), discard)
	storetest.Must(t, err)
	t.Cleanup(s.Close)
	return s
}

// unchecked lets a wrong key past the start, as a rotation that is ended too soon does.
type unchecked struct{ store.Store }

func (unchecked) KeyID() (string, error) { return "", nil }
func (unchecked) SetKeyID(string) error  { return nil }

func wantClaimError(t *testing.T, s store.Store, request store.Request, want error) {
	t.Helper()
	if lease, outcome, err := s.Claim(t.Context(), request); !errors.Is(err, want) {
		t.Errorf("%s: got lease %v, %+v, %v; want %v", request.Key, lease != nil, outcome, err, want)
	}
}

func TestTheContractHolds(t *testing.T) {
	for name, test := range storetest.Contract {
		t.Run(name, func(t *testing.T) {
			onDisk(t, func(d disk) { s := d.open(oldKey); test(d.T, s, s) })
		})
	}
}

func TestSuccessionHoldsThroughEachChangeOfKeys(t *testing.T) {
	for change, lists := range map[string][2]string{
		"on": {"", oldKey}, "rotated": {oldKey, newKey + "," + oldKey}, "off": {oldKey, "none," + oldKey},
	} {
		for name, test := range storetest.Succession {
			if change != "rotated" && strings.HasPrefix(name, "every") { // It is slow, and once is enough.
				continue
			}
			t.Run(change+"/"+name, func(t *testing.T) {
				onDisk(t, func(d disk) {
					list := lists[0]
					test(d.T, func() store.Store {
						s := d.open(list)
						list = lists[1]
						return s
					})
				})
			})
		}
	}
}

func TestARepeatIsRecognisedUnderAnotherKey(t *testing.T) {
	onDisk(t, func(d disk) {
		var claimed []string
		for _, list := range []string{"", oldKey, newKey + "," + oldKey, "none," + oldKey + "," + newKey} {
			s := d.open(list)
			claimed = append(claimed, "under "+list)
			storetest.MustLease(d.T, s, "under "+list).Finish(storetest.Result)
			for _, key := range claimed {
				storetest.WantOutcome(d.T, s, key, storetest.Result)
				wantClaimError(d.T, s, store.Request{Key: key, Fingerprint: "other"}, store.ErrKeyReused)
			}
			s.Close()
		}
	})
}

// full refuses each claim that it does not recognise as a repeat.
type full struct{ Backend }

func (f full) Claim(ctx context.Context, request store.Request) (store.Lease, *store.Outcome, error) {
	if _, outcome, _ := f.Backend.Claim(ctx, request); outcome != nil {
		return nil, outcome, nil
	}
	return nil, nil, store.ErrFull
}

func TestAFullStoreAnswersARepeatUnderAnotherKey(t *testing.T) {
	onDisk(t, func(d disk) {
		first := d.open(oldKey)
		storetest.MustLease(d.T, first, "k").Finish(storetest.Result)
		first.Close()
		storetest.WantOutcome(d.T, mustOpen(d.T, full{d.backend()}, newKey, oldKey), "k", storetest.Result)
	})
}

func TestAWrongKeyChangesNothing(t *testing.T) {
	onDisk(t, func(d disk) {
		t := d.T
		first := d.open(oldKey)
		storetest.MustLease(t, first, "ended").Finish(storetest.Result)
		storetest.MustClaim(t, first, storetest.DurableRequest("started")).Leave()
		first.Close()
		// The note moves to the new key, and the payload stays with the old one.
		second := d.open(newKey, oldKey)
		adopted := storetest.Next(t, storetest.Hold(second).Adoptions).Lease
		storetest.Must(t, adopted.Save([]byte("sent")))
		adopted.Leave()
		storetest.Must(t, second.Signal(t.Context(), "started", []byte("cancel")))
		second.Close()

		for _, list := range []string{"", newKey} {
			s := mustOpen(t, unchecked{d.backend()}, list)
			holder := storetest.Hold(s)
			wantClaimError(t, s, storetest.Request("ended"), store.ErrUnreadable)
			wantClaimError(t, s, storetest.Request("started"), store.ErrUnreadable)
			if _, err := s.Peek(t.Context(), "ended", true); !errors.Is(err, seal.ErrCannotOpen) {
				t.Errorf("a peek got %v", err)
			}
			if s.Close(); len(holder.Adoptions) > 0 {
				t.Error("the call was adopted")
			}
		}

		last := d.open(newKey, oldKey)
		storetest.WantOutcome(t, last, "ended", storetest.Result)
		got := storetest.Next(t, storetest.Hold(last).Adoptions)
		if payload, err := got.Lease.Payload(); string(payload) != "started" || got.Note != "sent" || len(got.Signals) != 1 || string(got.Signals[0]) != "cancel" {
			t.Errorf("adopted %q with %q and %q, %v", payload, got.Note, got.Signals, err)
		}
	})
}

func TestAStashedValueWaitsForItsKey(t *testing.T) {
	onDisk(t, func(d disk) {
		shared := unchecked{memory.New(memory.DefaultSize)}
		right, wrong := mustOpen(d.T, shared, oldKey), mustOpen(d.T, shared, newKey)
		storetest.Must(d.T, right.Stash(d.Context(), "k", []byte("pause"), time.Minute))
		if value, err := wrong.Take(d.Context(), "k"); !errors.Is(err, seal.ErrCannotOpen) {
			d.Errorf("took %q, %v", value, err)
		}
		storetest.WantTaken(d.T, right, "k", []byte("pause"))
	})
}

func TestAWrongKeyIsFoundAtTheStartOrOnceTheStoreIsAvailable(t *testing.T) {
	onDisk(t, func(d disk) {
		first := d.open(oldKey)
		storetest.Hold(first)
		// The next two start while the file is locked.
		wrong := d.open(newKey)
		storetest.Hold(wrong)
		first.Close()
		time.Sleep(time.Second)
		wantClaimError(d.T, wrong, storetest.Request("new"), seal.ErrCannotOpen)
		rotated := d.open(newKey, oldKey)
		storetest.Hold(rotated)
		wrong.Close()
		time.Sleep(time.Second)
		rotated.Close()

		for list, cause := range map[string]string{"": "store_key is not set", oldKey: "not in store_key"} {
			if _, err := Open(d.backend(), sealtest.Keys(d, list), discard); err == nil || !strings.Contains(err.Error(), cause) {
				d.Errorf("got %v, want %q", err, cause)
			}
		}
		d.open(newKey)
	})
}

// golden is what a backend is given for one call with the key "k".
type golden struct {
	Fingerprint                              string
	Note, Payload, Head, Body, Signal, Stash []byte
}

// The sample may never change.
func TestVersion1(t *testing.T) {
	onDisk(t, func(d disk) {
		t := d.T
		var g golden
		sample, err := os.ReadFile("testdata/version1.json")
		storetest.Must(t, errors.Join(err, json.Unmarshal(sample, &g)))
		backend := d.backend()
		storetest.MustClaim(t, backend, store.Request{Key: "k", Fingerprint: g.Fingerprint, TTL: time.Hour, Note: g.Note, Payload: g.Payload}).Leave()
		storetest.Must(t, backend.Signal(t.Context(), "k", g.Signal))
		backend.Close()

		s := d.open(newKey, oldKey)
		got := storetest.Next(t, storetest.Hold(s).Adoptions)
		if payload, err := got.Lease.Payload(); string(payload) != "payload" || got.Note != "note" || string(got.Signals[0]) != "signal" {
			t.Errorf("adopted %q with %q and %q, %v", payload, got.Note, got.Signals, err)
		}
		got.Lease.(*lease).Lease.Finish(store.Outcome{Note: g.Note, Head: g.Head, Body: g.Body})
		storetest.WantOutcome(t, s, "k", store.Outcome{Note: []byte("note"), Head: []byte("head"), Body: []byte("body")})
		storetest.Must(t, s.Backend.Stash(t.Context(), "k", g.Stash, time.Hour))
		storetest.WantTaken(t, s, "k", []byte("stash"))
	})
}
