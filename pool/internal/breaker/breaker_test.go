package breaker

import (
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/toolpool/toolpool/classify"
)

const cooldown = time.Minute

// probe is a breaker with a threshold of 2, and the changes that it has reported.
type probe struct {
	*Breaker
	t       *testing.T
	changes []string
}

func (p *probe) admit() Ticket {
	p.t.Helper()
	ticket, admitted := p.Admit()
	if !admitted {
		p.t.Fatalf("a call was refused: %+v", p.Status())
	}
	return ticket
}

func (p *probe) refuses() {
	p.t.Helper()
	if _, admitted := p.Admit(); admitted {
		p.t.Fatalf("a call was admitted: %+v", p.Status())
	}
}

func (p *probe) call(effects ...classify.Effect) {
	p.t.Helper()
	for _, effect := range effects {
		p.Record(p.admit(), effect, "")
	}
}

func (p *probe) trip() { p.call(classify.Strike, classify.Strike) }

func TestBreaker(t *testing.T) {
	for name, c := range map[string]struct {
		steps   func(*probe)
		changes string
		strikes int
	}{
		"an answer clears the strikes":        {func(p *probe) { p.call(classify.Strike, classify.Success, classify.Strike) }, "", 1},
		"a neutral end leaves them":           {func(p *probe) { p.call(classify.Strike, classify.Neutral, classify.Strike) }, "OPEN", 2},
		"a new threshold applies at once":     {func(p *probe) { p.Threshold = 1; p.call(classify.Strike) }, "OPEN", 1},
		"failures that no call reports count": {func(p *probe) { p.Strike(""); p.Strike(""); p.Strike("") }, "OPEN", 2},
		"it refuses for exactly the cooldown": {func(p *probe) {
			p.trip()
			time.Sleep(time.Until(p.Status().RetryTime) - time.Millisecond)
			p.Tick()
			p.refuses()
			time.Sleep(time.Millisecond)
			p.Tick()
		}, "OPEN HALF_OPEN", 2},
		"one trial runs, and its answer closes it": {func(p *probe) {
			p.trip()
			time.Sleep(cooldown)
			trial := p.admit()
			p.refuses()
			p.Record(trial, classify.Success, "")
		}, "OPEN HALF_OPEN CLOSED", 0},
		"a trial that fails opens it again": {func(p *probe) {
			p.trip()
			time.Sleep(cooldown)
			p.call(classify.Strike)
			p.refuses()
		}, "OPEN HALF_OPEN OPEN", 3},
		"a neutral trial makes way for the next": {func(p *probe) {
			p.trip()
			time.Sleep(cooldown)
			p.call(classify.Neutral, classify.Success)
		}, "OPEN HALF_OPEN CLOSED", 0},
		"a slow trial is joined by another, and then makes way for none": {func(p *probe) {
			p.trip()
			time.Sleep(cooldown)
			slow := p.admit()
			time.Sleep(cooldown)
			second := p.admit()
			p.Record(slow, classify.Neutral, "")
			p.refuses()
			p.Record(second, classify.Strike, "")
		}, "OPEN HALF_OPEN OPEN", 3},
		"a trial may come ahead of time": {func(p *probe) {
			p.trip()
			p.AllowTrial("")
			trial := p.admit()
			p.refuses()
			p.Record(trial, classify.Strike, "")
		}, "OPEN HALF_OPEN OPEN", 3},
		"a failure from before a trip does not count": {func(p *probe) {
			early := p.admit()
			p.trip()
			time.Sleep(cooldown)
			p.Tick()
			p.Record(early, classify.Strike, "")
		}, "OPEN HALF_OPEN", 2},
		"an answer from before a trip closes it": {func(p *probe) {
			early := p.admit()
			p.trip()
			p.Record(early, classify.Success, "")
		}, "OPEN CLOSED", 0},
		"a reset drops the failures of running calls": {func(p *probe) {
			early := p.admit()
			p.trip()
			p.Reset("")
			p.Record(early, classify.Strike, "")
			p.call(classify.Strike)
		}, "OPEN CLOSED", 1},
		"an answer from before a reset clears later strikes": {func(p *probe) {
			early := p.admit()
			p.Reset("")
			p.call(classify.Strike)
			p.Record(early, classify.Success, "")
			p.call(classify.Strike)
		}, "", 1},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				p := &probe{t: t}
				p.Breaker = New(func(_, current State, _ string) { p.changes = append(p.changes, string(current)) })
				p.Threshold, p.Cooldown = 2, cooldown
				c.steps(p)
				if got := strings.Join(p.changes, " "); got != c.changes || p.Status().Strikes != c.strikes {
					t.Errorf("got %q and %d strikes, want %q and %d", got, p.Status().Strikes, c.changes, c.strikes)
				}
			})
		})
	}
}
