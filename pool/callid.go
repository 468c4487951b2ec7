package pool

import (
	"encoding/binary"
	"encoding/hex"
	"math/rand/v2"
	"sync/atomic"
	"time"

	"github.com/toolpool/toolpool/internal/callid"
)

// A call's id is a time and then the key of its record in the store. So ids sort by
// time, and an id finds its record without an index.
const idTimeBytes, idKeyBytes = 8, 16

// lastIDTime keeps ids apart where the clock is coarse.
var lastIDTime atomic.Int64

// NewCallID returns an id for a call whose Caller, User, Server, IdempotencyKey and
// Continuation are set. Later ids sort after earlier ones.
func NewCallID(call *Call) string {
	now := time.Now().UnixNano()
	if last := lastIDTime.Load(); now <= last && last-now < int64(time.Millisecond) || !lastIDTime.CompareAndSwap(last, now) {
		now = max(now, lastIDTime.Add(1))
	}
	id := binary.BigEndian.AppendUint64(make([]byte, 0, idTimeBytes+idKeyBytes), uint64(now))
	if call.IdempotencyKey == "" {
		id = binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(id, rand.Uint64()), rand.Uint64())
	} else {
		id, _ = hex.AppendDecode(id, []byte(call.recordKey())) // storeKey returns hex.
	}
	return callid.Encoding.EncodeToString(id)
}

// recordKey is the store's key for a call that has an idempotency key. Each
// continuation has a record of its own.
func (c *Call) recordKey() string {
	token := ""
	if c.Continuation != nil {
		token = c.Continuation.Token
	}
	return storeKey(c.scope(), c.Server, c.IdempotencyKey, token)
}

// recordKeyOf returns the store's key in an id, or "" if it is not one.
func recordKeyOf(id string) string {
	decoded, err := callid.Encoding.DecodeString(id)
	if err != nil || len(decoded) != idTimeBytes+idKeyBytes {
		return ""
	}
	return hex.EncodeToString(decoded[idTimeBytes:])
}
