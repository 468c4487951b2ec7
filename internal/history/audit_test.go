package history

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func TestTheAuditLogIsJSONLinesAndCanBeRotated(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		path := filepath.Join(t.TempDir(), "audit.jsonl")
		audit := must(OpenAudit(path, quiet))(t)
		audit.Add(Event{Action: "reconnect", Record: Record{Caller: "ops", Server: "a\"\n\xff"}})
		time.Sleep(time.Second)
		equal(t, os.Rename(path, path+".1"), nil)
		audit.Add(Event{Action: "call", Record: Record{ID: "1", State: "COMPLETED", Ended: time.Now()}, Repeat: true})
		audit.Close()
		equal(t, string(must(os.ReadFile(path+".1"))(t)), `{"time":"2000-01-01T00:00:00Z","action":"reconnect","caller":"ops","server":"a\"\n\ufffd"}`+"\n")
		equal(t, string(must(os.ReadFile(path))(t)),
			`{"time":"2000-01-01T00:00:01Z","action":"call","call_id":"1","state":"COMPLETED","end_time":"2000-01-01T00:00:01Z","repeat":true}`+"\n")
	})
}

// fullDisk takes room bytes, and then fails.
type fullDisk struct {
	strings.Builder
	room int
}

func (d *fullDisk) Write(p []byte) (int, error) {
	n, _ := d.Builder.Write(p[:min(len(p), d.room)])
	if d.room -= n; n < len(p) {
		return n, errors.New("no space left")
	}
	return n, nil
}

func TestTheAuditLogGoesOnWhereAWriteFailed(t *testing.T) {
	events := []Event{{Action: "one"}, {Action: "two"}, {Action: "three"}}
	whole := &fullDisk{room: 1000}
	equal(t, new(Audit).writeTo(whole, events, 1), nil)
	audit, disk := new(Audit), &fullDisk{room: 60}
	equal(t, audit.writeTo(disk, events[:2], 1) != nil, true)
	disk.room = 1000
	equal(t, audit.writeTo(disk, events, 1), nil)
	equal(t, disk.String(), whole.String())
}
