package file

import (
	"errors"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/toolpool/toolpool/internal/pause"
	"github.com/toolpool/toolpool/internal/store"
)

const (
	lockPause   = 50 * time.Millisecond
	upkeepPause = time.Second
	// shrinkPause follows a failed attempt to shrink the file.
	shrinkPause = time.Hour
)

// keep does all that no request waits for, until closing is closed.
func (s *Store) keep(closing <-chan struct{}) {
	defer close(s.stopped)
	db := s.awaitFile(closing)
	if db == nil {
		return
	}
	defer db.close()
	defer s.writeUnwritten()
	var shrinkAfter time.Time
	for pause.For(closing, upkeepPause) {
		for removeExpired(db) && pause.For(closing, time.Millisecond) {
		}
		s.writeUnwritten()
		if time.Now().After(shrinkAfter) {
			if err := db.shrink(); err != nil {
				s.logger.Warn("the store's file could not be made smaller; its free space is used again", "error", err)
				shrinkAfter = time.Now().Add(shrinkPause)
			}
		}
	}
}

func (s *Store) awaitFile(closing <-chan struct{}) *database {
	for s.db.Load() == nil && pause.For(closing, lockPause) {
		if err := s.takeOver(); err == nil {
			s.logger.Info("the store is available")
		} else if !errors.Is(err, errLocked) {
			s.logger.Error("the store's file cannot be used; keyed calls are refused until a restart", "error", err)
			break
		}
	}
	return s.db.Load()
}

// removeExpired reports whether there may be more. Removal itself needs free
// pages, so a full disk gets smaller steps.
func removeExpired(db *database) (more bool) {
	for _, limit := range []int{256, 16, 1} {
		err := db.update(func(t tables) (err error) {
			more, err = t.removeExpired(limit)
			return err
		})
		if !errors.Is(err, store.ErrFull) {
			return more && err == nil
		}
	}
	return false
}

// retry has write called regularly until it works.
func (s *Store) retry(write func() error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.unwritten = append(s.unwritten, write)
}

func (s *Store) writeUnwritten() {
	s.mu.Lock()
	writes := s.unwritten
	s.unwritten = nil
	s.mu.Unlock()

	var group errgroup.Group // Writes that run together share a commit.
	group.SetLimit(maxBatch)
	for _, write := range writes {
		group.Go(func() error {
			if err := write(); err != nil && !errors.Is(err, store.ErrLeaseLost) {
				s.retry(write)
			}
			return nil
		})
	}
	_ = group.Wait() // No error is passed on.
}
