package file

import (
	"crypto/sha256"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"hash/crc32"
	"time"
)

// format is the version of the file and of each record in it. Fields may be
// added to a record without raising it. These are the buckets of format 1:
//
//	meta     "format", "id" and "store_key"
//	running  DIGEST → record
//	ended    EXPIRY DIGEST → record
//	expiry   DIGEST → EXPIRY, for the records in ended
//	blobs    NUMBER CHUNK → a part of a payload, a body or a signal
//
// Numbers are big-endian, and EXPIRY is in Unix milliseconds. So ended and blobs
// grow at one end and shrink at the other, and a start reads running alone.
// A record is its format in one byte, the CRC-32 of the rest, and JSON.
const format = 1

// digest is the start of a key's SHA-256.
type digest [16]byte

func digestOf(key string) digest {
	sum := sha256.Sum256([]byte(key))
	return digest(sum[:len(digest{})])
}

type record struct {
	Fingerprint []byte `json:"fingerprint"`
	Note        []byte `json:"note,omitempty"`

	// These are set while the call runs.
	Key     []byte        `json:"key,omitempty"`
	Caller  string        `json:"caller,omitempty"`
	Owner   uint64        `json:"owner,omitempty"`
	TTL     time.Duration `json:"ttl,omitempty"`
	Payload blob          `json:"payload,omitzero"`
	Signals []blob        `json:"signals,omitempty"`

	// These are set once it has ended.
	Ended       bool   `json:"ended,omitempty"`
	Head        []byte `json:"head,omitempty"`
	Body        blob   `json:"body,omitzero"`
	BodyDropped bool   `json:"dropped,omitempty"`
	Abandoned   bool   `json:"abandoned,omitempty"`
}

// blob refers to a value that is kept apart from its record.
type blob struct {
	Number   uint64 `json:"n"`
	Size     int    `json:"size"`
	Checksum uint32 `json:"crc"`
}

func (r *record) encode() []byte {
	text, _ := json.Marshal(r) // Plain structs always encode.
	return append(binary.BigEndian.AppendUint32([]byte{format}, crc32.ChecksumIEEE(text)), text...)
}

func decode(data []byte) (*record, error) {
	const header = 5
	if len(data) < header || data[0] != format || binary.BigEndian.Uint32(data[1:]) != crc32.ChecksumIEEE(data[header:]) {
		return nil, fmt.Errorf("%w: a record does not match its checksum", errDamaged)
	}
	r := new(record)
	if err := json.Unmarshal(data[header:], r); err != nil {
		return nil, fmt.Errorf("%w: %w", errDamaged, err)
	}
	return r, nil
}
