package faulttest

import (
	"fmt"
	"strings"

	pb "github.com/toolpool/toolpool/gen/toolpool/v1"
	"github.com/toolpool/toolpool/internal/testing/wait"
)

func (r *rig) must(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

// equal compares values as they print, so that 3 equals uint32(3).
func (r *rig) equal(what string, got, want any) {
	r.Helper()
	if fmt.Sprint(got) != fmt.Sprint(want) {
		r.Errorf("%s = %.500v, want %.500v", what, fmt.Sprint(got), fmt.Sprint(want))
	}
}

func (r *rig) atMost(what string, got, limit int) {
	r.Helper()
	if got > limit {
		r.Errorf("%s = %d, want at most %d", what, got, limit)
	}
}

func (r *rig) contains(text string, parts ...string) {
	r.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			r.Errorf("%.1000q lacks %q", text, part)
		}
	}
}

func (r *rig) until(what string, condition func() bool) {
	r.Helper()
	wait.Until(r, what, condition)
}

func (r *rig) detail() *pb.GetServerResponse {
	r.Helper()
	detail, err := r.tools.GetServer(r.ctx(), &pb.GetServerRequest{Name: "fake"})
	r.must(err)
	return detail
}

func (r *rig) status() *pb.Server {
	r.Helper()
	return r.detail().GetServer()
}

// word returns an enum's value without the prefix that all of them have.
func word(value fmt.Stringer) string {
	_, after, _ := strings.Cut(value.String(), "_STATE_")
	return after
}

func (r *rig) untilState(state string) {
	r.Helper()
	r.until("the server is "+state, func() bool { return word(r.status().GetState()) == state })
}

func (r *rig) untilBackingOff() {
	r.Helper()
	r.until("it waits to try again", func() bool { return r.status().GetNextAttemptTime() != nil })
}

func (r *rig) untilQueued(n uint32) {
	r.Helper()
	r.until(fmt.Sprint(n, " calls wait"), func() bool { return r.status().GetQueued() == n })
}

func (r *rig) untilCount(method string, n int) {
	r.Helper()
	r.until(fmt.Sprint(n, " of ", method, " arrived"), func() bool { return r.fake.Count(method) >= n })
}

func (r *rig) breaker(state string, strikes int) {
	r.Helper()
	b := r.status().GetBreaker()
	r.equal("breaker", fmt.Sprint(word(b.GetState()), " ", b.GetConsecutiveFailures()), fmt.Sprint(state, " ", strikes))
}

// unharmed checks that the first session still serves, with no strike.
func (r *rig) unharmed() {
	r.Helper()
	r.breaker("CLOSED", 0)
	r.call(answered, "echo")
	r.equal("sessions", r.history("session"), "[session CONNECTING 1 session READY 1]")
}
