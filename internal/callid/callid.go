// Package callid reads the time in a call's id. An id is the [Encoding] of eight
// bytes of Unix nanoseconds and then a key, so ids sort by time.
package callid

import (
	"encoding/base32"
	"encoding/binary"
	"time"
)

// Encoding keeps the order of the bytes that it encodes.
var Encoding = base32.NewEncoding("0123456789abcdefghijklmnopqrstuv").WithPadding(base32.NoPadding)

// The times that an id can hold.
var earliest, latest = time.Unix(0, 0), time.Unix(0, 1<<63-1)

// FirstAt returns a text that is greater than every id from before t, and less than all others.
func FirstAt(t time.Time) string {
	if t.Before(earliest) {
		t = earliest
	} else if t.After(latest) {
		t = latest
	}
	return Encoding.EncodeToString(binary.BigEndian.AppendUint64(nil, uint64(t.UnixNano())))
}

// Time returns when an id was made, to the microsecond, or zero if it is not an id.
func Time(id string) time.Time {
	const timeChars = 16 // They hold ten bytes.
	var decoded [10]byte
	if len(id) < timeChars {
		return time.Time{}
	}
	if _, err := Encoding.Decode(decoded[:], []byte(id[:timeChars])); err != nil {
		return time.Time{}
	}
	return time.UnixMicro(int64(binary.BigEndian.Uint64(decoded[:]) / 1000))
}
