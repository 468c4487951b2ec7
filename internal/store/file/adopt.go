package file

import (
	"context"
	"time"

	"github.com/toolpool/toolpool/internal/store"
	"github.com/toolpool/toolpool/internal/store/memory"
)

// orphan is a durable call of an earlier process.
type orphan struct {
	key   string
	lease *lease
}

// takeOver opens the file, and reads only the calls that had not ended.
func (s *Store) takeOver() error {
	db, err := openDatabase(s.path, s.logger)
	if err != nil {
		return err
	}
	var orphans []orphan
	err = db.view(func(t tables) error {
		return t.eachRunning(func(r *record) error {
			key := string(r.Key)
			local, _, err := s.Store.Claim(context.Background(), store.Request{
				Key: key, Fingerprint: string(r.Fingerprint), Caller: r.Caller, TTL: r.TTL,
			})
			if err != nil {
				return err
			}
			l := &lease{store: s, local: local.(*memory.Lease), digest: digestOf(key), owner: r.Owner}
			if r.Payload.Size > 0 {
				orphans = append(orphans, orphan{key, l})
			} else {
				local.Finish(store.Outcome{Abandoned: true, Note: r.Note})
				l.writeLater(time.Now())
			}
			return nil
		})
	})
	if err != nil {
		db.close()
		return err
	}
	s.adopting.Lock()
	defer s.adopting.Unlock()
	s.orphans = orphans
	s.db.Store(db)
	s.adoptLocked()
	return nil
}

// Hold implements [store.Store].
func (s *Store) Hold(holder store.Holder) {
	s.adopting.Lock()
	defer s.adopting.Unlock()
	s.holder = holder
	s.adoptLocked()
}

func (s *Store) adoptLocked() {
	db := s.db.Load()
	if s.holder == nil || db == nil {
		return
	}
	for _, o := range s.orphans {
		var note []byte
		var signals [][]byte
		if db.view(o.lease.onRecord(func(t tables, r *record) (err error) {
			note = r.Note
			signals, err = t.readSignals(r)
			return err
		})) != nil {
			break // The file is damaged or closed.
		}
		s.holder.Adopt(o.key, note, o.lease, signals)
		if len(signals) > 0 {
			s.retry(func() error {
				return o.lease.update(func(t tables, r *record) error { return t.removeSignals(o.lease.digest, r, len(signals)) })
			})
		}
	}
	s.orphans = nil
	s.Store.Hold(s.holder)
}
