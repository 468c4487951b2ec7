// Package textfile turns the bytes of a user's file into text.
package textfile

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// MaxBytes is the size of the largest file that [Read] takes.
const MaxBytes = 16 << 20

// Read returns the text of a file; see [Decode]. Its errors leave out the path,
// which the caller may have to escape or mask.
func Read(path string) (text []byte, err error) {
	defer func() {
		if cause, ok := errors.AsType[*fs.PathError](err); ok {
			err = cause.Err
		}
	}()
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	if info, err := file.Stat(); err == nil && info.Size() > MaxBytes {
		return nil, fmt.Errorf("the file has %d bytes, over the limit of %dMiB", info.Size(), MaxBytes>>20)
	}
	// A pipe has no size to ask for.
	data, err := io.ReadAll(io.LimitReader(file, MaxBytes+1))
	if err != nil {
		return nil, err
	}
	if len(data) > MaxBytes {
		return nil, fmt.Errorf("the file is over the limit of %dMiB", MaxBytes>>20)
	}
	return Decode(data)
}

// Decode returns data as UTF-8 with no byte order mark. The data must be UTF-8, or
// UTF-16 that starts with a mark. Invalid bytes are an error and are never
// replaced, so that no password changes silently.
func Decode(data []byte) ([]byte, error) {
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	if err != nil || replacedSomething(data, text) {
		return nil, errors.New("the text starts as UTF-16 but is damaged; save it as UTF-8")
	}
	number := 0
	for line := range bytes.Lines(text) {
		number++
		if bytes.IndexByte(line, 0) >= 0 {
			return nil, fmt.Errorf("line %d has a zero byte, as UTF-32 and UTF-16 without a byte order mark do; save it as UTF-8", number)
		}
		if !utf8.Valid(line) {
			return nil, fmt.Errorf("line %d is not UTF-8 text; save it as UTF-8", number)
		}
	}
	return text, nil
}

// replacedSomething reports whether text has a U+FFFD that data does not. The
// UTF-16 decoder writes one for invalid input, and returns no error.
func replacedSomething(data, text []byte) bool {
	if !bytes.Contains(text, []byte("\uFFFD")) || bytes.HasSuffix(data, text) {
		return false
	}
	for _, order := range []unicode.Endianness{unicode.LittleEndian, unicode.BigEndian} {
		if again, err := unicode.UTF16(order, unicode.UseBOM).NewEncoder().Bytes(text); err == nil && bytes.Equal(again, data) {
			return false
		}
	}
	return true
}
