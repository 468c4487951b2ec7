package faulttest

import (
	"context"
	"testing"
	"time"

	"google.golang.org/grpc/codes"

	"github.com/toolpool/toolpool/internal/testing/mcptest"
)

func TestAServerThatIsDownAtStartIsParkedAndFoundAgain(t *testing.T) {
	each(t, everyKind, func(r *rig) {
		r.config.Reconnect.ParkAfter, r.config.Reconnect.ProbeInterval = 2, short
		r.fake.Down()
		r.configure()
		r.await("server PARKED")
		r.fake.Up()
		r.untilState("READY")
		r.call(answered, "echo")
	})
}

func TestAParkedServerKeepsItsToolsAndIsWokenOnDemand(t *testing.T) {
	table(t, httpAndStdio, map[string]func(*rig){
		"by a call":    func(r *rig) { r.call(answered, "echo") },
		"by a reload":  func(r *rig) { r.configure() },
		"by Reconnect": (*rig).reconnect,
	}, func(r *rig, wake func(*rig)) {
		r.config.Reconnect.ParkAfter, r.config.Reconnect.ProbeInterval = 2, never
		r.config.ReadyWait = never
		r.start()
		r.crash()
		r.untilState("PARKED")
		r.call(unavailable, "echo")
		s := r.status()
		if s.GetToolCount() != 2 || s.GetLastError() == "" || s.GetNextAttemptTime() == nil {
			r.Errorf("status lacks the tools, the error or the next attempt: %v", s)
		}

		r.fake.Up()
		// Calls wake a server at most once a second.
		time.Sleep(time.Second)
		wake(r)
		r.untilState("READY")
	})
}

func TestCallsDoNotHammerOrParkADownServer(t *testing.T) {
	r := newRig(t, plainHTTP)
	r.config.ReadyWait, r.config.BreakerThreshold = 20*time.Millisecond, 1000
	r.config.Reconnect.Backoff, r.config.Reconnect.MaxBackoff, r.config.Reconnect.ParkAfter = never, never, 2
	r.fake.On("*", httpStatus(503, ""))
	r.configure()
	began := time.Now()
	r.until("calls have caused three connects", func() bool {
		r.call(unavailable, "echo")
		return len(r.watch.events("session CLOSED")) >= 4
	})
	r.atMost("connects", len(r.history("session CONNECTING")), 2+int(time.Since(began)/time.Second))
	r.equal("parkings", r.history("server PARKED"), "[]")
}

func TestALazyServerStartsOnUseAndStopsWhenIdle(t *testing.T) {
	each(t, httpAndStdio, func(r *rig) {
		r.config.Lazy, r.config.IdleTimeout, r.config.KeepaliveInterval = true, short, short/10
		finish := r.slowTool()
		r.configure()
		r.equal("state", word(r.status().GetState()), "IDLE")
		r.equal("messages and processes", r.fake.Count("*")+len(r.fake.Processes()), 0)

		end := r.running(r.ctx(), &request{Tool: "slow"})
		time.Sleep(2 * short)
		r.equal("state during a call", word(r.status().GetState()), "READY")
		finish()
		end(answered)
		r.untilState("IDLE")
		r.until("the session ends", func() bool { return r.fake.Count("DELETE") == 1 || r.kind == stdio && r.child().Exited() })
		r.equal("tools", r.toolNames(), "echo read slow")
		r.call(answered, "echo")
	})
}

func TestThePoolGrowsAndThenQueuesWithinABound(t *testing.T) {
	each(t, httpAndStdio, func(r *rig) {
		r.config.MaxSessions, r.config.MaxInFlight, r.config.MaxQueue = 3, 2, 2
		finish := r.slowTool()
		r.start()
		r.equal("sessions when idle", len(r.status().GetSessions()), 1)
		var ends []func(verdict) outcome
		for range 6 {
			ends = append(ends, r.running(r.ctx(), &request{Tool: "slow"}))
		}
		for _, session := range r.status().GetSessions() {
			r.equal("calls on a session", session.GetInFlight(), 2)
		}

		ctx, cancel := context.WithCancel(r.ctx())
		impatient := r.begin(ctx, &request{})
		ends = append(ends, r.begin(r.ctx(), &request{Tool: "slow"}))
		r.untilQueued(2)
		r.contains(r.call(overloaded, "echo").message, "2")
		cancel()
		impatient(gaveUp)
		r.untilQueued(1)

		finish()
		for _, end := range ends {
			end(answered)
		}
		r.equal("runs of calls that never left the queue", r.fake.Runs("echo"), 0)
		r.equal("handshakes", r.fake.Handshakes(), 3)
	})
}

func TestKeepaliveAcceptsAnyAnswer(t *testing.T) {
	table(t, stateful, map[string]mcptest.Handler{
		"a result": serve,
		"-32601":   rpcError(-32601, "Method not found"),
	}, func(r *rig, ping mcptest.Handler) {
		r.config.KeepaliveInterval = short / 10
		r.fake.On("ping", ping)
		r.start()
		r.until("three probes", func() bool { return r.fake.Count("ping")+r.fake.Count("tools/list") > 6 })
		r.unharmed()
	})
}

func TestKeepaliveOnAStatelessServerIsDiscover(t *testing.T) {
	each(t, stateless, func(r *rig) {
		r.config.KeepaliveInterval = short / 10
		r.start()
		r.untilCount("server/discover", 4)
		r.equal("pings", r.fake.Count("ping"), 0)
		r.equal("sessions", r.history("session READY"), "[session READY 1]")
	})
}

func TestKeepaliveFindsAForgottenSession(t *testing.T) {
	each(t, withSessions, func(r *rig) {
		r.config.KeepaliveInterval = short / 10
		r.start()
		r.fake.Forget()
		r.await("session READY 2")
		r.equal("attempts", r.call(answered, "echo").GetInfo().GetAttempts(), 1)
	})
}

// outwait hangs the session in use, and lets a caller's deadline pass on it.
func (r *rig) outwait() {
	r.Helper()
	r.onSession(mcptest.Hang)
	before := r.fake.Count("tools/call")
	r.until("a call reaches the server and its deadline", func() bool {
		ctx, cancel := context.WithTimeout(r.ctx(), short)
		defer cancel()
		r.equal("code", r.try(ctx, &request{}).verdict.code, codes.DeadlineExceeded)
		return r.fake.Count("tools/call") > before
	})
}

func TestImpatientCallersFindAHungServer(t *testing.T) {
	r := newRig(t, plainHTTP)
	r.start()
	r.outwait()
	r.await("session READY 2")
	r.breaker("CLOSED", 1)
	r.call(answered, "echo")
}

func TestAHandshakeThatHangsIsGivenUpAndTriedAgain(t *testing.T) {
	each(t, stateful, func(r *rig) {
		r.config.ConnectTimeout = short
		r.fake.On("initialize", mcptest.Hang)
		r.configure()
		r.await("session CLOSED 1")
		r.fake.On("initialize", nil)
		r.config.ConnectTimeout = never
		r.start()
		r.call(answered, "echo")
	})
}

func TestARestartThatLeavesSeveralStaleSessionsFailsNoCall(t *testing.T) {
	r := newRig(t, plainHTTP)
	r.config.MaxSessions, r.config.MaxInFlight = 4, 1
	finish := r.slowTool()
	r.start()
	wait := r.crowd(4, answered, "slow")
	r.until("all run", func() bool { return r.fake.Runs("slow") == 4 })
	finish()
	wait()
	r.fake.Forget()
	r.call(answered, "echo")
	r.equal("runs", r.fake.Runs("echo"), 1)
}

func TestASilentServerIsReportedAsSilent(t *testing.T) {
	each(t, httpAndStdio, func(r *rig) {
		r.config.ConnectTimeout, r.config.Reconnect.ParkAfter = short, 1
		r.fake.On("*", mcptest.Hang)
		r.configure()
		r.untilState("PARKED")
		r.contains(r.status().GetLastError(), "did not answer in time")
	})
}
