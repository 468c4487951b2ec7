package access

import (
	"crypto/sha256"
	"sync"
	"time"
)

// maxVerified bounds the tokens that are remembered. Each takes about 250 bytes.
const maxVerified = 20_000

// verifiedTokens remembers accepted JWTs by their digests, since checking a signature costs more than a call.
type verifiedTokens struct {
	mu       sync.RWMutex
	byDigest map[[sha256.Size]byte]*verdict
}

// get forgets a token once its issuer's keys have changed.
func (t *verifiedTokens) get(digest [sha256.Size]byte, now time.Time) *verdict {
	t.mu.RLock()
	v := t.byDigest[digest]
	t.mu.RUnlock()
	if v == nil || v.issuer.keys(now) != v.signers {
		return nil
	}
	return v
}

// add makes room by dropping a token at random, which at worst is checked again.
func (t *verifiedTokens) add(digest [sha256.Size]byte, v *verdict) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.byDigest == nil {
		t.byDigest = map[[sha256.Size]byte]*verdict{}
	}
	for other := range t.byDigest {
		if len(t.byDigest) < maxVerified {
			break
		}
		delete(t.byDigest, other)
	}
	t.byDigest[digest] = v
}
