package faulttest

import (
	"testing"

	"google.golang.org/grpc/status"

	pb "github.com/toolpool/toolpool/gen/toolpool/v1"
	"github.com/toolpool/toolpool/internal/testing/long"
)

func TestACrashIsToldInOrder(t *testing.T) {
	r := newRig(t, stdio)
	r.start()
	r.child().Exit(42)
	r.awaitN(2, "server READY")
	r.equal("sessions", r.history("session"), "[session CONNECTING 1 session READY 1 session CLOSED 1 session CONNECTING 2 session READY 2]")
	r.equal("states", r.history("server"), "[server CONNECTING server READY server RECONNECTING server READY]")
	r.contains(r.watch.String(), "42")

	messages := r.watch.messages()
	r.equal("opens with a snapshot", messages[0].GetSnapshot() != nil, true)
	var state pb.ServerState
	for i, message := range messages[1:] {
		e := message.GetEvent()
		r.equal("sequence", e.GetSequence(), i+1)
		r.equal("has a cause and a time", e.GetCause() != "" && e.GetTime() != nil, true)
		if change := e.GetServerState(); change != nil {
			r.equal("previous state", change.GetPrevious(), state)
			state = change.GetCurrent()
		}
	}
}

func TestEveryTokenResumesJustAfterItsMessage(t *testing.T) {
	r := newRig(t, plainHTTP)
	r.start()
	r.reconnect()
	r.await("session CLOSED 1")
	r.await("session READY 2")
	all := r.watch.messages()
	for i, message := range all[:len(all)-1] {
		want := all[i+1:]
		resumed := r.subscribe(&pb.WatchSessionsRequest{ResumeToken: message.GetResumeToken()})
		r.until("the rest arrives", func() bool { return len(resumed.messages()) >= len(want) })
		r.equal("messages", resumed.messages()[:len(want)], want)
	}
}

func TestAWatchShowsOnlyItsServers(t *testing.T) {
	r := newRig(t, plainHTTP)
	r.addOther()
	r.start()
	w := r.subscribe(&pb.WatchSessionsRequest{Servers: []string{"other"}})
	r.reconnect()
	r.await("session READY 2")
	r.shutdown(patience)
	r.until("the watch ends", closed(w.ended))
	r.equal("servers in the snapshot", len(w.messages()[0].GetSnapshot().GetServers()), 1)
	r.equal("events of the other server", w.events(""), "[]")
	r.contains(w.String(), "other server STOPPED")
}

func TestATokenFromAnotherProcessGetsASnapshot(t *testing.T) {
	r := newRig(t, plainHTTP)
	r.start()
	foreign := newSerialRig(t, plainHTTP).watch.messages()[0].GetResumeToken()
	snapshot := r.subscribe(&pb.WatchSessionsRequest{ResumeToken: foreign}).messages()[0].GetSnapshot()
	r.equal("history_lost", snapshot.GetHistoryLost(), true)
	r.equal("servers", len(snapshot.GetServers()), 1)
}

func TestATokenThatIsTooOldGetsASnapshot(t *testing.T) {
	long.Test(t)
	r := newRig(t, plainHTTP)
	r.start()
	old := r.watch.messages()[0].GetResumeToken()
	r.watch.stop()
	// Each change of the filter is an event, and these are more than are kept.
	for i := range 17_000 {
		r.config.Tools.Exclude = []string{"echo"}[:i%2]
		r.configure()
	}
	snapshot := r.subscribe(&pb.WatchSessionsRequest{ResumeToken: old}).messages()[0].GetSnapshot()
	r.equal("history_lost", snapshot.GetHistoryLost(), true)
	r.equal("servers", len(snapshot.GetServers()), 1)
}

func TestAMalformedTokenIsRefused(t *testing.T) {
	r := newRig(t, plainHTTP)
	stream, err := r.tools.WatchSessions(r.ctx(), &pb.WatchSessionsRequest{ResumeToken: "not a token"})
	r.must(err)
	_, err = stream.Recv()
	r.equal("code", status.Code(err), invalid.code)
}
