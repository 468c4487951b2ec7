package faulttest

import (
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/toolpool/toolpool/internal/testing/mcptest"
)

func TestAChildThatIsKilledWhileIdleIsRespawned(t *testing.T) {
	each(t, overStdio, func(r *rig) {
		r.start()
		process, err := os.FindProcess(r.child().PID)
		r.must(err)
		r.must(process.Kill())
		r.await("session READY 2")
		r.breaker("CLOSED", 0)
		r.call(answered, "echo")
	})
}

func TestAnExitMidCallNamesTheExitCode(t *testing.T) {
	each(t, overStdio, func(r *rig) {
		r.tool("crash", func(q *mcptest.Request) { q.Process.Exit(42) })
		r.start()
		r.contains(r.call(lost, "crash").message, "42")
		r.breaker("CLOSED", 1)
	})
}

func TestAnAnswerJustBeforeAnExitIsDelivered(t *testing.T) {
	r := newRig(t, stdio)
	r.tool("last", func(q *mcptest.Request) {
		q.Text(letters)
		q.Drop()
	})
	r.start()
	r.equal("bytes", len(r.call(answered, "last").text()), len(letters))
}

func TestAChildThatKeepsExitingIsExplainedAndBackedOff(t *testing.T) {
	die := func(p *mcptest.Process) {
		p.Stderr("fatal: no database\n")
		p.Exit(42)
	}
	table(t, kinds{"stdio": stdio}, map[string]func(*mcptest.Server){
		"at start": func(s *mcptest.Server) { s.OnSpawn(die) },
		"after each handshake": func(s *mcptest.Server) {
			s.On("tools/list", func(q *mcptest.Request) { q.Serve(); die(q.Process) })
		},
	}, func(r *rig, script func(*mcptest.Server)) {
		r.config.Reconnect.ParkAfter, r.config.Reconnect.ProbeInterval = 3, never
		script(r.fake)
		r.configure()
		r.untilState("PARKED")
		// A first connect may take two children, one for each era.
		r.atMost("spawns", len(r.fake.Processes()), 6)
		r.contains(r.status().GetLastError(), "42")
		r.contains(r.detail().GetStderrTail(), "fatal: no database")
	})
}

func TestAChildThatChokesOnDiscoverGetsTheOlderHandshake(t *testing.T) {
	table(t, kinds{"stdio": stdio}, map[string]mcptest.Handler{"exits": drop, "ignores it": mcptest.Hang}, func(r *rig, discover mcptest.Handler) {
		r.fake.On("server/discover", discover)
		r.start()
		r.reconnect()
		r.awaitN(2, "session READY")
		r.call(answered, "echo")
		r.equal("probes", r.fake.Count("server/discover"), 1)
	})
}

// Early releases of the Python SDK stop serving at an unknown method. A slow
// start, or a blocked read of stdin, puts their exit after the wait for an answer.
func TestAChildThatDiscoverLeavesUselessIsReplaced(t *testing.T) {
	table(t, kinds{"stdio": stdio}, map[string]mcptest.Handler{"exits late": drop, "hangs": mcptest.Hang}, func(r *rig, next mcptest.Handler) {
		r.config.ConnectTimeout = 4 * time.Second
		var broken sync.Map
		r.fake.On("server/discover", func(q *mcptest.Request) { broken.Store(q.Process, true) })
		r.fake.On("initialize", func(q *mcptest.Request) {
			if _, is := broken.Load(q.Process); is {
				next(q)
			} else {
				q.Serve()
			}
		})
		r.start()
		r.call(answered, "echo")
	})
}

func TestAMissingCommandIsNamedAndProbedAgain(t *testing.T) {
	r := newRig(t, stdio)
	r.config.Command = filepath.Join(r.TempDir(), "absent"+filepath.Ext(r.fake.Command))
	r.config.Reconnect.ProbeInterval = short
	r.configure()
	r.untilState("MISCONFIGURED")
	r.contains(r.call(misconfigured, "echo").message, "absent")
	r.breaker("CLOSED", 0)

	r.must(os.Symlink(r.fake.Command, r.config.Command))
	r.untilState("READY")
	r.call(answered, "echo")
}

func TestNoiseOnStdoutAndStderrIsSurvived(t *testing.T) {
	r := newRig(t, stdio)
	r.fake.OnSpawn(func(p *mcptest.Process) { p.Stdout("Starting up...\n") })
	r.tool("noisy", func(q *mcptest.Request) {
		q.Process.Stdout("debug: \xff\n" + `{"level":"info"}` + "\n[1, 2, 3]\n[INFO] ready\n")
		for range 128 {
			q.Process.Stderr(letters)
		}
		q.Process.Stderr("\nthe end\n")
		q.Text("done")
	})
	r.start()
	r.equal("text", r.call(answered, "noisy").text(), "done")
	r.equal("skipped lines", r.status().GetSkippedLines(), 5)
	r.until("stderr is drained", func() bool { return strings.Contains(r.detail().GetStderrTail(), "the end") })
	r.atMost("bytes of stderr kept", len(r.detail().GetStderrTail()), 64<<10)
	r.unharmed()
}

func TestAChildThatStopsReadingBlocksNothing(t *testing.T) {
	r := newRig(t, stdio)
	r.config.BreakerThreshold = 100
	r.hangingTool(time.Second)
	r.tool("deafen", func(q *mcptest.Request) {
		q.Process.StopReading()
		q.Text("")
	})
	r.addOther()
	r.start()
	r.call(answered, "deafen")

	// Each request is larger than a pipe's buffer.
	big := `{"text":"` + strings.Repeat(letters, 8) + `"}`
	for range 2 {
		r.equal("reason", r.try(r.ctx(), &request{Tool: "hang", Args: args(big)}).verdict.reason, "TIMEOUT")
	}
	r.send(answered, &request{Server: "other"})
	deaf := r.child()
	r.reconnect()
	r.await("session READY 2")
	r.call(answered, "echo")
	r.until("the deaf child is gone", deaf.Exited)
}

func TestAByteOrderMarkOnStdoutIsIgnored(t *testing.T) {
	each(t, overStdio, func(r *rig) {
		r.fake.OnSpawn(func(p *mcptest.Process) { p.Stdout("\uFEFF") })
		r.start()
		r.equal("skipped lines", r.status().GetSkippedLines(), 0)
	})
}
