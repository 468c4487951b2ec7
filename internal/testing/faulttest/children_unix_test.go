//go:build unix

package faulttest

import (
	"strings"
	"syscall"
	"testing"

	"github.com/toolpool/toolpool/internal/testing/mcptest"
)

func TestAnIdleChildExitsBeforeItsSuccessorStarts(t *testing.T) {
	table(t, kinds{"stdio": stdio}, map[string]func(*rig){
		"Reconnect": (*rig).reconnect,
		"a reload":  func(r *rig) { r.config.Env = map[string]string{"MODE": "new"}; r.configure() },
	}, func(r *rig, replace func(*rig)) {
		r.start()
		old := r.child()
		old.Linger()
		r.call(answered, "echo") // The child obeys in order, so now it lingers.
		r.fake.OnSpawn(func(*mcptest.Process) {
			if syscall.Kill(old.PID, 0) == nil {
				r.Error("the old child is still there")
			}
		})
		replace(r)
		r.await("session READY 2")
	})
}

func TestABusyChildDoesNotHoldUpItsSuccessor(t *testing.T) {
	r := newRig(t, stdio)
	finish := r.slowTool()
	r.start()
	end := r.running(r.ctx(), &request{Tool: "slow"})
	r.reconnect()
	r.equal("generation", r.call(answered, "echo").GetInfo().GetSessionGeneration(), 2)
	finish()
	end(answered)
}

func TestAChildsDeathIsCountedAndLoggedWithItsLastWords(t *testing.T) {
	r := newRig(t, stdio)
	r.tool("crash", func(q *mcptest.Request) { q.Process.Stderr("fatal: out of memory\n"); q.Drop() })
	r.start()
	for range 2 {
		r.call(lost, "crash")
		r.call(answered, "echo")
	}
	status := r.pool.Servers()[0]
	r.equal("lost sessions", status.SessionsLost, "map[exited:2]")
	r.equal("connects", status.Connects, "map[ok:3]")
	r.until("both deaths are logged", func() bool { return strings.Count(r.log.String(), "session lost") == 2 })
	r.contains(r.log.String(), "cause=exited", "fatal: out of memory")
}
