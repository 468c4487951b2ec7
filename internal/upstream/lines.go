package upstream

import (
	"bytes"
	"io"
)

// keptOfOversize is how much of each end of an oversize line is kept, to find its id.
const keptOfOversize = 512

var byteOrderMark = []byte("\uFEFF")

// lineReader splits a stream into lines of bounded size. Unlike bufio it never
// reuses memory that it has handed out, so a large result needs no copy.
type lineReader struct {
	source io.Reader
	limit  func() int
	// chunk is the size of an ordinary buffer.
	chunk int
	// intake is asked before a buffer grows.
	intake *intake

	// unread has been read from the source. Its spare capacity is filled next.
	unread []byte
	// lastLong is the size of the latest line that outgrew a chunk. The next
	// such line is likely to be as long.
	lastLong int
	err      error
}

// next returns a line without its ending. An unfinished last line counts too.
func (r *lineReader) next() (packet, error) {
	for searched := 0; ; {
		if end := bytes.IndexByte(r.unread[searched:], '\n'); end >= 0 {
			return r.cut(searched+end, 1), nil
		}
		searched = len(r.unread)
		switch {
		case searched > r.limit()+1:
			return r.skipLine(), nil
		case r.err != nil && searched > 0:
			return r.cut(searched, 0), nil
		case r.err != nil:
			return packet{}, r.err
		}
		r.fill()
	}
}

func (r *lineReader) cut(end, ending int) packet {
	line := bytes.TrimSuffix(r.unread[:end:end], []byte("\r"))
	r.unread = r.unread[end+ending:]
	if len(line) > r.chunk {
		r.lastLong = len(line)
		r.unread = bytes.Clone(r.unread) // An idle reader must not pin the long line.
	}
	if len(line) > r.limit() {
		return ends(line, line, len(line))
	}
	return packet{data: line}
}

// ends describes an oversize line, of which first is a start and last an end.
func ends(first, last []byte, size int) packet {
	head := bytes.Clone(first[:min(len(first), keptOfOversize, size-1)])
	return packet{data: head, dropped: size - len(head), tail: bytes.Clone(last[max(0, len(last)-keptOfOversize):])}
}

func (r *lineReader) fill() {
	if held := len(r.unread); held == cap(r.unread) {
		size := r.chunk
		if held > r.chunk/2 {
			size = min(max(4*held, r.lastLong+r.chunk), r.limit()+r.chunk)
		}
		// A wait ends early only if the source has ended too, so the next reads do not last.
		if !r.intake.makeRoom(size) {
			size = held + r.chunk
		}
		r.unread = append(make([]byte, 0, max(size, held+1)), r.unread...)
	}
	var n int
	n, r.err = r.source.Read(r.unread[len(r.unread):cap(r.unread)])
	r.unread = r.unread[:len(r.unread)+n]
}

// skipLine reads to the end of a line that is too long to keep.
func (r *lineReader) skipLine() packet {
	size := len(r.unread)
	p := ends(r.unread, r.unread, size)
	r.unread = nil
	r.intake.release()
	window := append(make([]byte, 0, keptOfOversize+64<<10), p.tail...)
	for found := false; !found && r.err == nil; {
		window = append(window[:0], window[max(0, len(window)-keptOfOversize):]...)
		var n int
		n, r.err = r.source.Read(window[len(window):cap(window)])
		var part, rest []byte
		part, rest, found = bytes.Cut(window[len(window):len(window)+n], []byte("\n"))
		window, r.unread = window[:len(window)+len(part)], bytes.Clone(rest)
		size += len(part)
	}
	return ends(p.data, window, size)
}
