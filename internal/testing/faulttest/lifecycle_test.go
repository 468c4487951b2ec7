package faulttest

import (
	"errors"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"

	"google.golang.org/grpc/health/grpc_health_v1"

	"github.com/toolpool/toolpool/classify"
	"github.com/toolpool/toolpool/internal/testing/mcptest"
	"github.com/toolpool/toolpool/pool"
)

func TestAReplacedSessionFinishesItsCalls(t *testing.T) {
	each(t, everyKind, func(r *rig) {
		finish := r.slowTool()
		r.start()
		end := r.running(r.ctx(), &request{Tool: "slow"})
		r.reconnect()
		r.await("session READY 2")
		r.equal("generation of a new call", r.call(answered, "echo").GetInfo().GetSessionGeneration(), 2)
		r.equal("closed sessions", r.history("session CLOSED"), "[]")
		finish()
		r.equal("generation of the old call", end(answered).GetInfo().GetSessionGeneration(), 1)
		r.await("session CLOSED 1")
	})
}

func TestNoCallFailsDuringReloads(t *testing.T) {
	each(t, stateful, func(r *rig) {
		r.start()
		var calls atomic.Int64
		var done atomic.Bool
		var callers sync.WaitGroup
		stop := func() { done.Store(true); callers.Wait() }
		defer stop()
		for range 4 {
			callers.Go(func() {
				for !done.Load() && !r.Failed() {
					mine := `{"n":` + strconv.FormatInt(calls.Add(1), 10) + `}`
					r.equal("text", r.send(answered, &request{Args: args(mine)}).text(), mine)
				}
			})
		}
		for i := range 5 {
			change := map[string]string{"Round": strconv.Itoa(i)}
			if r.kind == stdio {
				r.config.Env = change
			} else {
				r.config.Headers = change
			}
			r.equal("restarted", r.configure().Restarted, "[fake]")
			r.awaitN(i+1, "session CLOSED")
			r.awaitN(i+2, "session READY")
		}
		stop()
		r.equal("runs", r.fake.Runs("echo"), calls.Load())
	})
}

func TestTuningKeepsTheSessionAndReturnsToItsDefault(t *testing.T) {
	r := newRig(t, stdio)
	r.config.BreakerThreshold = 10
	r.start()
	r.equal("changes of an equal reload", r.configure(), pool.Changes{})
	for _, step := range [][2]int{{0, 3}, {7, 7}, {-1, 3}} {
		r.config.BreakerThreshold = step[0]
		r.equal("changes", r.configure(), pool.Changes{Retuned: []string{"fake"}})
		r.equal("threshold", r.status().GetBreaker().GetThreshold(), step[1])
	}
	r.unharmed()
}

func TestARemovedOrDisabledServerFinishesItsCalls(t *testing.T) {
	table(t, httpAndStdio, map[string]func(*rig){
		"removed":  func(r *rig) { r.pool.Configure(pool.Config{}) },
		"disabled": func(r *rig) { r.config.Disabled = true; r.configure(); r.config.Disabled = false },
	}, func(r *rig, remove func(*rig)) {
		finish := r.slowTool()
		r.start()
		end := r.running(r.ctx(), &request{Tool: "slow"})
		remove(r)
		r.call(noServer, "echo")
		finish()
		end(answered)
		r.await("session CLOSED 1")
		r.await("server STOPPED")
		r.configure()
		r.call(answered, "echo")
	})
}

func TestShutdownLetsCallsFinish(t *testing.T) {
	each(t, stateful, func(r *rig) {
		finish := r.slowTool()
		r.start()
		end := r.running(r.ctx(), &request{Tool: "slow"})
		health, err := grpc_health_v1.NewHealthClient(r.conn).Watch(r.ctx(), &grpc_health_v1.HealthCheckRequest{})
		r.must(err)
		wantHealth := func(want string) {
			update, err := health.Recv()
			r.must(err)
			r.equal("health", update.GetStatus(), want)
		}
		wantHealth("SERVING")
		stopped := make(chan struct{})
		go func() {
			defer close(stopped)
			r.shutdown(patience)
		}()
		r.await("server DRAINING")
		wantHealth("NOT_SERVING")
		// The front has sent GOAWAY, so only the pool can still be asked.
		_, err = r.pool.CallTool(r.ctx(), pool.Call{Server: "fake", Tool: "echo"})
		if failure, _ := errors.AsType[*pool.Failure](err); failure == nil || failure.Reason != classify.ShuttingDown || failure.Execution != classify.NotStarted {
			r.Errorf("a call during the drain got %v", err)
		}

		finish()
		end(answered)
		r.until("Shutdown returns", closed(stopped))
		r.until("the watch ends", closed(r.watch.ended))
		events := r.watch.events("")
		r.equal("last event", events[len(events)-1], "server STOPPED")
		for _, child := range r.fake.Processes() {
			r.until("the child has exited", child.Exited)
		}
	})
}

func TestShutdownEndsCallsThatOutlastTheDrain(t *testing.T) {
	each(t, stateful, func(r *rig) {
		r.safeTool("hang", mcptest.Hang)
		r.start()
		end := r.running(r.ctx(), &request{Tool: "hang"})
		r.shutdown(short)
		end(lost)
		r.equal("runs", r.fake.Runs("hang"), 1)
	})
}

func TestShutdownRefusesTheCallsInTheQueue(t *testing.T) {
	each(t, httpAndStdio, func(r *rig) {
		r.config.MaxInFlight = 1
		finish := r.slowTool()
		r.start()
		running := r.running(r.ctx(), &request{Tool: "slow"})
		queued := r.begin(r.ctx(), &request{})
		r.untilQueued(1)
		go r.shutdown(patience)
		queued(shuttingDown)
		finish()
		running(answered)
		r.equal("runs", r.fake.Runs("echo"), 0)
	})
}
