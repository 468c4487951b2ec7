package upstream

import (
	"bytes"
	"io"
	"slices"
	"strconv"
	"time"
)

// eventReader reads server-sent events of bounded size.
type eventReader struct {
	lines  lineReader
	limit  func() int
	intake *intake
	// lastID and retry say where and when the stream can be resumed.
	lastID string
	retry  time.Duration
}

type event struct {
	name string
	packet
}

func newEventReader(body io.Reader, limit func() int, in *intake) *eventReader {
	r := &eventReader{limit: limit, intake: in}
	r.attach(body)
	return r
}

// attach goes on with the stream that resumes the one before.
func (r *eventReader) attach(body io.Reader) {
	r.lines = lineReader{source: &lineFeeds{source: body}, chunk: 2 << 10, intake: r.intake, limit: func() int { return r.limit() + len("data: ") }}
}

// next returns the next event that has data. Some servers end the stream
// without the last blank line, so an unfinished event counts too.
func (r *eventReader) next() (event, error) {
	var e event
	id := r.lastID
	for {
		line, err := r.lines.next()
		if err == nil && line.size() == 0 {
			r.lastID = id
		}
		if line.size() == 0 {
			if e.size() > 0 {
				return e, nil
			}
			if err != nil {
				return event{}, err
			}
			e = event{}
			r.intake.release()
			continue
		}
		field, value, _ := bytes.Cut(bytes.TrimPrefix(line.data, byteOrderMark), []byte(":"))
		line.data = bytes.TrimPrefix(value, []byte(" "))
		switch string(field) {
		case "data":
			e.add(line, r.limit())
			r.intake.makeRoom(cap(e.data)) // An event may be made of many short lines.
		case "event":
			e.name = string(line.data)
		case "id":
			id = string(line.data)
		case "retry":
			if ms, err := strconv.ParseUint(string(line.data), 10, 31); err == nil {
				r.retry = time.Duration(ms) * time.Millisecond
			}
		}
	}
}

// add appends one data line.
func (e *event) add(line packet, limit int) {
	size := e.size() + 1 + line.size()
	switch {
	case e.size() == 0:
		e.packet = line
	case e.dropped == 0 && line.dropped == 0:
		e.data = append(append(e.data, '\n'), line.data...)
	case line.dropped == 0:
		e.packet = ends(e.data, slices.Concat(e.tail, line.data), size)
	default:
		e.packet = ends(e.data, line.tail, size)
	}
	if e.dropped == 0 && len(e.data) > limit {
		e.packet = ends(e.data, e.data, len(e.data))
	}
}

// lineFeeds turns the three line endings of an event stream, CR, LF and CRLF, into LF.
type lineFeeds struct {
	source io.Reader
	// afterCR is set if the last byte read was a CR, whose LF may come in the next read.
	afterCR bool
}

func (r *lineFeeds) Read(p []byte) (int, error) {
	n, err := r.source.Read(p)
	if !r.afterCR && bytes.IndexByte(p[:n], '\r') < 0 {
		return n, err
	}
	out := p[:0]
	for rest := p[:n]; len(rest) > 0; {
		if r.afterCR {
			rest = bytes.TrimPrefix(rest, []byte("\n"))
		}
		var line []byte
		line, rest, r.afterCR = bytes.Cut(rest, []byte("\r"))
		if out = append(out, line...); r.afterCR {
			out = append(out, '\n')
		}
	}
	return len(out), err
}
