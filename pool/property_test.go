package pool

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/toolpool/toolpool/classify"
	"github.com/toolpool/toolpool/internal/testing/chaostest"
)

// TestPromisesHold runs random calls, faults, cancels and reloads, and checks
// the history. Give -rapid.checks to run it for longer.
func TestPromisesHold(t *testing.T) {
	t.Parallel()
	rapid.Check(t, func(t *rapid.T) {
		s := rapid.Custom(drawScenario).Draw(t, "scenario")
		var problems []string
		rapid.SyncTest(t, func(*rapid.T) { problems = s.run() })
		if len(problems) > 0 {
			t.Fatal(problems)
		}
	})
}

// trial is one run of a scenario.
type trial struct {
	pool     *Pool
	recorder *chaostest.Recorder
	servers  map[string]*chaostest.Server
	tunings  map[string]tuning
	watches  []*chaostest.Watch

	steps, watchers sync.WaitGroup
}

func (s scenario) run() (problems []string) {
	network := memNet{}
	p, stop := network.newPool()
	r := &trial{pool: p, servers: map[string]*chaostest.Server{}, tunings: maps.Clone(s.Servers)}
	r.recorder = &chaostest.Recorder{Send: r.send, HungAfter: 5 * time.Minute}
	for name := range s.Servers {
		host := network.add(name, scenarioServers[name])
		r.servers[name] = chaostest.NewServer(name, host.Server, scenarioServers[name], r.recorder)
		r.servers[name].Switch = host
		if strings.HasSuffix(name, replicated) {
			for _, suffix := range []string{"b", "c"} {
				host := network.add(name+suffix, scenarioServers[name])
				r.servers[name].AddReplica(host.Server).Switch = host
			}
		}
	}
	r.watch("", 0)
	r.configure()
	for _, step := range s.Steps {
		time.Sleep(step.Pause)
		if !s.Calm || step.Action != "fault" {
			r.start(step)
		}
	}
	if s.Abrupt {
		ctx, cancel := context.WithTimeout(context.Background(), instant)
		defer cancel()
		p.Shutdown(ctx)
	}
	r.steps.Wait()
	if !s.Abrupt {
		problems = r.heal()
	}
	stop()
	r.watchers.Wait()
	return append(problems, r.check(s)...)
}

// withoutFaults are the outcomes that callers and the configuration bring about.
var withoutFaults = []classify.Reason{
	"", classify.UpstreamError, classify.Cancelled, classify.Overloaded, classify.ServerNotFound, classify.SessionLost,
}

func (r *trial) check(s scenario) (problems []string) {
	var watches []chaostest.Watch
	for _, watch := range r.watches {
		watches = append(watches, *watch)
	}
	for _, v := range append(chaostest.CheckCalls(r.recorder.History()), chaostest.CheckWatches(watches)...) {
		if v.Kind != chaostest.LostAnswer || !s.Abrupt { // The end of the drain cuts answers off.
			problems = append(problems, fmt.Sprintf("%s: %s\n", v.Kind, v.Detail))
		}
	}
	for _, op := range r.recorder.History() {
		for _, request := range op.Requests {
			if s.Calm && !s.Abrupt && !slices.Contains(withoutFaults, request.Reason) {
				problems = append(problems, fmt.Sprintf("a call failed without a fault: %+v\n", *op))
			}
		}
	}
	return problems
}

func (r *trial) start(s step) {
	switch s.Action {
	case "call":
		for range s.Callers {
			r.steps.Go(func() { r.recorder.Do(s.Plan) })
		}
	case "fault":
		r.steps.Go(func() { r.servers[s.Server].Inject(s.Fault, s.Lasting) })
	case "reload":
		r.tunings[s.Server] = s.Tuning
		r.configure()
	case "reconnect": // These three fail if a reload has removed the server.
		r.steps.Go(func() { _ = r.pool.Reconnect(s.Server) })
	case "release":
		r.steps.Go(func() { _ = r.pool.ReleaseSession("", s.Server, "a") })
	case "list":
		r.steps.Go(func() { _, _ = r.pool.ListTools(context.Background(), []string{s.Server}) })
	case "watch":
		r.watch(s.Server, s.Lasting)
	}
}

func (r *trial) configure() {
	config := Config{Servers: map[string]ServerConfig{}, IdempotencyTTL: time.Hour}
	for name, tuning := range r.tunings {
		if !tuning.Removed {
			config.Servers[name] = tuning.config(name)
		}
	}
	r.pool.Configure(config)
}

// heal ends the faults, and expects every server back with no help. Only an
// answer closes a breaker, so each server then gets one call.
func (r *trial) heal() (problems []string) {
	for _, server := range r.servers {
		server.Disarm()
	}
	time.Sleep(5 * time.Minute)
	for _, before := range r.pool.Servers() {
		tuning := r.tunings[before.Name]
		if tuning.Disabled {
			continue
		}
		reply := r.recorder.Do(chaostest.Plan{Server: before.Name})
		after, _ := r.pool.Server(before.Name)
		rested := before.State == ServerReady || before.State == ServerIdle && (tuning.Lazy || tuning.Idles)
		rested = rested && !slices.ContainsFunc(before.Endpoints, func(e EndpointStatus) bool { return e.State != before.State })
		busy := before.Queued > 0 || before.PrivateSessions > 0 || len(before.Sessions) > max(len(before.Endpoints), 1) ||
			slices.ContainsFunc(before.Sessions, func(s SessionStatus) bool { return s.InFlight > 0 })
		if !rested || busy || reply.Reason != "" || after.State != ServerReady || after.Breaker.State != BreakerClosed {
			before.Tools, after.Tools = nil, nil
			problems = append(problems, fmt.Sprintf("no recovery: %+v, then %+v, then %+v\n", before, reply, after.Status))
		}
	}
	return problems
}

func (r *trial) send(ctx context.Context, c chaostest.Call) chaostest.Reply {
	result, err := r.pool.CallTool(ctx, Call{
		Server: c.Server, Tool: c.Tool, Arguments: c.Arguments, Meta: c.Meta, IdempotencyKey: c.IdempotencyKey, SessionKey: c.SessionKey,
	})
	if failure, failed := errors.AsType[*Failure](err); failed {
		reply := chaostest.Reply{Reason: failure.Reason, Execution: failure.Execution, Text: failure.Message, Replayed: failure.Info.Replayed}
		if failure.Reason == classify.UpstreamError {
			reply.Text = failure.RPCError.Message
		}
		return reply
	}
	var answer struct{ Content [1]struct{ Text string } }
	_ = json.Unmarshal(result.JSON, &answer) // The validator finds an empty text wrong.
	return chaostest.Reply{Execution: classify.Answered, Text: answer.Content[0].Text, Replayed: result.Info.Replayed}
}

// watch follows the pool to its end. With a lag, it leaves after each update
// and resumes by its token.
func (r *trial) watch(only string, lag time.Duration) {
	watch := &chaostest.Watch{Only: only}
	r.watches = append(r.watches, watch)
	include := func(server string) bool { return only == "" || server == only }
	opened := make(chan struct{})
	r.watchers.Go(func() {
		watcher, err := r.pool.Watch("", include)
		close(opened)
		for err == nil {
			var update Update
			if update, err = watcher.Next(context.Background()); err != nil {
				return
			}
			watch.Updates = append(watch.Updates, recordOf(update))
			if lag > 0 {
				time.Sleep(lag)
				watcher, err = r.pool.Watch(watcher.Token(), include)
			}
		}
	})
	<-opened
}

func recordOf(update Update) chaostest.Update {
	if snapshot := update.Snapshot; snapshot != nil {
		state := chaostest.State{}
		for _, s := range snapshot.Servers {
			for _, session := range s.Sessions {
				state.Set(chaostest.Subject{Server: s.Name, Part: strconv.FormatUint(session.Generation, 10)}, string(session.State))
			}
			for _, e := range s.Endpoints {
				state.Set(chaostest.Subject{Server: s.Name, Part: e.Name}, fmt.Sprint(e.State, e.Breaker.State))
			}
			state.Set(chaostest.Subject{Server: s.Name, Part: "breaker"}, string(s.Breaker.State))
			state.Set(chaostest.Subject{Server: s.Name, Part: "server"}, string(s.State))
		}
		return chaostest.Update{Snapshot: state, HistoryLost: snapshot.HistoryLost}
	}
	e := update.Event
	event := chaostest.Event{Sequence: e.Sequence, Subject: chaostest.Subject{Server: e.Server, Part: "catalog"}}
	switch {
	case e.Session != nil:
		event.Part, event.State = strconv.FormatUint(e.Session.Generation, 10), string(e.Session.State)
	case e.EndpointState != nil:
		if event.Part = e.Endpoint; e.EndpointState.State != ServerStopped {
			event.State = fmt.Sprint(e.EndpointState.State, e.EndpointState.Breaker)
		}
	case e.State != nil:
		event.Part, event.State = "server", string(e.State.Current)
	case e.Breaker != nil:
		event.Part, event.State = "breaker", string(e.Breaker.Current)
	}
	return chaostest.Update{Event: event}
}
