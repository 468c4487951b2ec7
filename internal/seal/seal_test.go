package seal_test

import (
	"bytes"
	"crypto/rand"
	"encoding/base64"
	"encoding/hex"
	"errors"
	"os"
	"strconv"
	"strings"
	"testing"

	"github.com/toolpool/toolpool/internal/seal"
	"github.com/toolpool/toolpool/internal/testing/sealtest"
)

func TestVersion1(t *testing.T) {
	golden, err := os.ReadFile("testdata/version1.txt")
	if err != nil {
		t.Fatal(err)
	}
	stored, _ := hex.DecodeString(strings.TrimSpace(string(golden)))
	if value, err := sealtest.Keys(t, sealtest.New, sealtest.Old).Open("a place", stored); string(value) != "a value" {
		t.Errorf("got %q, %v", value, err)
	}
}

func TestAValueOpensOnlyWholeAndInItsPlaceAndWithItsKey(t *testing.T) {
	keys := sealtest.Keys(t, sealtest.Old)
	stored := keys.Seal("here", []byte("value"))
	refused := func(keys seal.Keys, place string, stored []byte, cause string) {
		t.Helper()
		if value, err := keys.Open(place, stored); !errors.Is(err, seal.ErrCannotOpen) || !strings.Contains(err.Error(), cause) {
			t.Errorf("got %q, %v; want an error with %q", value, err, cause)
		}
	}
	refused(keys, "there", stored, "moved")
	refused(sealtest.Keys(t, sealtest.New), "here", stored, "not in store_key")
	refused(seal.Keys{}, "here", stored, "store_key is not set")
	refused(keys, "here", []byte("\x00TP\x02"), "version 2")
	for i := len("\x00TP"); i < len(stored); i++ {
		changed := bytes.Clone(stored)
		changed[i] ^= 1
		refused(keys, "here", changed, "")
		refused(keys, "here", stored[:i], "damaged")
	}
	if bytes.Equal(stored, keys.Seal("here", []byte("value"))) {
		t.Error("a value is sealed the same way twice")
	}
}

func TestNoneOpensAndDoesNotSeal(t *testing.T) {
	keys := sealtest.Keys(t, seal.None, sealtest.Old)
	value, err := keys.Open("here", sealtest.Keys(t, sealtest.Old).Seal("here", []byte("{}")))
	if stored := keys.Seal("here", value); string(stored) != "{}" {
		t.Errorf("got %q, %v", stored, err)
	}
}

func TestWeakKeysAreRefusedWithTheCause(t *testing.T) {
	encode, counting := base64.StdEncoding.EncodeToString, make([]byte, 32)
	for i := range counting {
		counting[i] = byte(200 + i)
	}
	for list, cause := range map[string]string{
		"correct horse":          "key 1 is not base64",
		strings.Repeat("ab", 32): "has 48 bytes, not 32",
		sealtest.Old + ",":       "key 2 has 0 bytes",
		encode([]byte("the quick brown fox jumps over a")): "is text",
		encode(bytes.Repeat([]byte{0xde, 0xad}, 16)):       "is a pattern",
		encode(make([]byte, 32)):                           "is a pattern",
		encode(counting):                                   "is a pattern",
		sealtest.Old + "," + sealtest.Old:                  "key 2 is in the list twice",
		sealtest.Old + ",none":                             "can only come first",
		"none":                                             "before a key",
		strings.Repeat("a,", 8):                            "at most 8 keys",
	} {
		if _, err := seal.Parse(list); err == nil || !strings.Contains(err.Error(), cause) || len(list) > 10 && strings.Contains(err.Error(), list[:10]) {
			t.Errorf("%q: got %v, want %q", list, err, cause)
		}
	}
	for range 10_000 {
		random := make([]byte, 32)
		rand.Read(random)
		sealtest.Keys(t, encode(random))
	}
}

func BenchmarkSeal(b *testing.B) {
	keys := sealtest.Keys(b, sealtest.Old)
	for _, size := range []int{300, 1 << 20} {
		b.Run(strconv.Itoa(size), func(b *testing.B) {
			value := make([]byte, size)
			for b.Loop() {
				keys.Seal("here", value)
			}
		})
	}
}
