package file

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"slices"
	"time"

	"go.etcd.io/bbolt"

	"github.com/toolpool/toolpool/internal/store"
)

var (
	metaBucket    = []byte("meta")
	runningBucket = []byte("running")
	endedBucket   = []byte("ended")
	expiryBucket  = []byte("expiry")
	blobsBucket   = []byte("blobs")
)

// chunkBytes keeps a large value from needing one long run of free pages.
const chunkBytes = 64 << 10

// tables is the buckets in one transaction.
type tables struct {
	tx *bbolt.Tx
	db *database
}

func (t tables) get(bucket, key []byte) []byte {
	value := t.tx.Bucket(bucket).Get(key)
	t.db.pages.touch(t.tx, len(value))
	return value
}

func (t tables) put(bucket, key, value []byte) error {
	b := t.tx.Bucket(bucket)
	if bytes.Equal(bucket, endedBucket) || bytes.Equal(bucket, blobsBucket) {
		b.FillPercent = 0.95 // They grow at the end, so a page needs no room for later keys.
	}
	t.db.changed = true
	return b.Put(key, value)
}

func (t tables) delete(bucket, key []byte) error {
	t.db.changed = true
	return t.tx.Bucket(bucket).Delete(key)
}

func (t tables) running(key digest) (*record, error) {
	if data := t.get(runningBucket, key[:]); data != nil {
		return decode(data)
	}
	return nil, nil
}

func (t tables) putRunning(key digest, r *record) error {
	return t.put(runningBucket, key[:], r.encode())
}

func (t tables) eachRunning(use func(*record) error) error {
	return t.tx.Bucket(runningBucket).ForEach(func(_, data []byte) error {
		t.db.pages.touch(t.tx, len(data))
		r, err := decode(data)
		if err != nil {
			return err
		}
		return use(r)
	})
}

// find returns the record of a call that runs or has not expired, or nil.
func (t tables) find(key digest) (*record, error) {
	if r, err := t.running(key); r != nil || err != nil {
		return r, err
	}
	expiry := t.get(expiryBucket, key[:])
	if expiry == nil || hasPassed(expiry) {
		return nil, nil
	}
	return decode(t.get(endedBucket, slices.Concat(expiry, key[:])))
}

func hasPassed(expiry []byte) bool {
	return int64(binary.BigEndian.Uint64(expiry)) <= time.Now().UnixMilli()
}

// replay returns the outcome for a request whose call has ended, or else nil.
func (d *database) replay(request store.Request) (outcome *store.Outcome, _ error) {
	err := d.view(func(t tables) error {
		r, err := t.find(digestOf(request.Key))
		if r == nil || !r.Ended {
			return err
		}
		if string(r.Fingerprint) != request.Fingerprint {
			return store.ErrKeyReused
		}
		outcome, err = t.outcome(r, true)
		if err != nil { // The head still proves that the call ran.
			outcome = &store.Outcome{Head: r.Head, Note: r.Note, BodyDropped: true}
		}
		return err
	})
	if outcome != nil {
		return outcome, nil
	}
	return nil, err
}

func (t tables) outcome(r *record, withBody bool) (_ *store.Outcome, err error) {
	if r.Abandoned {
		return &store.Outcome{Abandoned: true}, nil
	}
	outcome := &store.Outcome{Head: r.Head, Note: r.Note, BodyDropped: r.BodyDropped}
	if withBody {
		outcome.Body, err = t.readBlob(r.Body)
	}
	return outcome, err
}

// begin replaces the record of a lease whose release is yet to be written.
func (t tables) begin(key digest, r record, payload []byte) error {
	stale, err := t.running(key)
	if stale != nil {
		err = t.removeRunning(key, stale)
	}
	if err != nil {
		return err
	}
	if r.Payload, err = t.addBlob(payload); err != nil {
		return err
	}
	return t.putRunning(key, &r)
}

func (t tables) removeRunning(key digest, r *record) error {
	return errors.Join(t.removeBlobs(r.Payload), t.removeBlobs(r.Signals...), t.delete(runningBucket, key[:]))
}

func (t tables) finish(key digest, r *record, outcome store.Outcome, at time.Time) (err error) {
	ended := record{
		Fingerprint: r.Fingerprint, Ended: true,
		Note: outcome.Note, Head: outcome.Head, BodyDropped: outcome.BodyDropped, Abandoned: outcome.Abandoned,
	}
	if outcome.Abandoned {
		ended.Note = r.Note
	}
	if ended.Body, err = t.addBlob(outcome.Body); err != nil {
		return err
	}
	expiry := binary.BigEndian.AppendUint64(nil, uint64(at.Add(r.TTL).UnixMilli()))
	return errors.Join(
		t.removeRunning(key, r),
		t.put(endedBucket, slices.Concat(expiry, key[:]), ended.encode()),
		t.put(expiryBucket, key[:], expiry),
	)
}

// removeExpired removes up to limit records, and reports whether it reached that.
func (t tables) removeExpired(limit int) (more bool, _ error) {
	for range limit {
		name, data := t.tx.Bucket(endedBucket).Cursor().First()
		if name == nil || !hasPassed(name) {
			return false, nil
		}
		r, err := decode(data)
		if err != nil {
			return false, err
		}
		// The key may have been used again since it expired.
		if expiry, key := name[:8], name[8:]; bytes.Equal(t.get(expiryBucket, key), expiry) {
			err = t.delete(expiryBucket, key)
		}
		if err := errors.Join(err, t.removeBlobs(r.Body), t.delete(endedBucket, name)); err != nil {
			return false, err
		}
	}
	return true, nil
}

func (t tables) addSignal(key digest, message []byte) error {
	r, err := t.running(key)
	if r == nil || r.Payload.Size == 0 {
		return err
	}
	if len(r.Signals) >= store.MaxSignals {
		return store.ErrTooManySignals
	}
	added, err := t.addBlob(message)
	if err != nil {
		return err
	}
	r.Signals = append(r.Signals, added)
	return t.putRunning(key, r)
}

func (t tables) readSignals(r *record) (messages [][]byte, _ error) {
	for _, signal := range r.Signals {
		message, err := t.readBlob(signal)
		if err != nil {
			return nil, err
		}
		messages = append(messages, message)
	}
	return messages, nil
}

// removeSignals removes the oldest count signals.
func (t tables) removeSignals(key digest, r *record, count int) error {
	err := t.removeBlobs(r.Signals[:count]...)
	r.Signals = r.Signals[count:]
	return errors.Join(err, t.putRunning(key, r))
}

func (b blob) chunkName(offset int) []byte {
	return binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint64(nil, b.Number), uint32(offset/chunkBytes))
}

func (t tables) addBlob(value []byte) (b blob, err error) {
	if len(value) == 0 {
		return b, nil
	}
	b = blob{Size: len(value), Checksum: crc32.ChecksumIEEE(value)}
	b.Number, err = t.tx.Bucket(blobsBucket).NextSequence()
	for offset := 0; offset < b.Size && err == nil; offset += chunkBytes {
		err = t.put(blobsBucket, b.chunkName(offset), value[offset:min(offset+chunkBytes, b.Size)])
	}
	return b, err
}

func (t tables) readBlob(b blob) ([]byte, error) {
	value := slices.Grow([]byte(nil), b.Size)
	for offset := 0; offset < b.Size; offset += chunkBytes {
		value = append(value, t.get(blobsBucket, b.chunkName(offset))...)
	}
	if len(value) != b.Size || crc32.ChecksumIEEE(value) != b.Checksum {
		return nil, fmt.Errorf("%w: a value does not match its checksum", errDamaged)
	}
	return value, nil
}

func (t tables) removeBlobs(blobs ...blob) (err error) {
	for _, b := range blobs {
		for offset := 0; offset < b.Size && err == nil; offset += chunkBytes {
			t.db.pages.touch(t.tx, 0)
			err = t.delete(blobsBucket, b.chunkName(offset))
		}
	}
	return err
}
