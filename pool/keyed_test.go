package pool

import (
	"context"
	"math"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/toolpool/toolpool/classify"
	"github.com/toolpool/toolpool/internal/store"
)

// These outcomes are as format 1 stored them. Every later release must replay them.
func TestOutcomesOfFormat1Replay(t *testing.T) {
	const storedInfo = `{"Attempts":2,"Generation":3,"NewSession":true,"Replayed":false,"Queued":4,"Upstream":5}`
	info := CallInfo{Attempts: 2, Generation: 3, NewSession: true, Replayed: true, Queued: 4, Upstream: 5}
	for _, c := range []struct {
		head, body string
		result     *Result
		failure    *Failure
	}{
		{head: `{"info":` + storedInfo + `}`, body: `{"content":[]}`, result: &Result{JSON: []byte(`{"content":[]}`), Info: info}},
		{
			head: `{"info":` + storedInfo + `,"input":true}`, body: `{"Token":"t","Requests":[{"ID":"q","Method":"roots/list","Params":"{}"}]}`,
			result: &Result{InputRequired: &InputRequired{Token: "t", Requests: []InputRequest{{ID: "q", Method: "roots/list", Params: "{}"}}}, Info: info},
		},
		{
			head: `{"failure":{"Reason":"BAD_RESPONSE","Execution":"MAY_HAVE_RUN","Message":"m","Similar":["s"],"RetryAfter":1000000000,` +
				`"HTTPStatus":500,"RPCError":{"Code":-1,"Message":"r","Data":"e30="},"Info":` + storedInfo + `}}`,
			failure: &Failure{
				Reason: classify.BadResponse, Execution: classify.MayHaveRun, Message: "m", Similar: []string{"s"}, RetryAfter: time.Second,
				HTTPStatus: 500, RPCError: &classify.RPCError{Code: -1, Message: "r", Data: []byte("{}")}, Info: info,
			},
		},
	} {
		result, failure := replay(&store.Outcome{Head: []byte(c.head), Body: []byte(c.body)})
		if !reflect.DeepEqual(result, c.result) || !reflect.DeepEqual(failure, c.failure) {
			t.Errorf("%s: got %+v and %#v", c.head, result, failure)
		}
	}
}

func TestALargeFailureKeepsOnlyItsVerdictWithTheKey(t *testing.T) {
	long := strings.Repeat("<", 2048)
	info := CallInfo{Attempts: 10, Generation: math.MaxUint64, Replayed: true, Queued: time.Hour, Upstream: time.Hour, Warning: long}
	whole := &Failure{
		Reason: classify.UpstreamError, Execution: classify.Answered, Message: long, Similar: []string{long}, Info: info,
		HTTPStatus: 400, RPCError: &classify.RPCError{Code: -32602, Message: long, Data: []byte(`"` + long + `"`)},
	}
	stored := toStore(nil, whole)
	if len(stored.Head) > store.MaxHeadBytes {
		t.Errorf("the head has %d bytes", len(stored.Head))
	}
	if _, got := replay(&stored); !reflect.DeepEqual(got, whole) {
		t.Errorf("with its body: got %#v", got)
	}
	_, got := replay(&store.Outcome{Head: stored.Head, BodyDropped: true})
	if got.Reason != whole.Reason || got.Execution != whole.Execution || got.RPCError.Code != -32602 || got.HTTPStatus != 400 {
		t.Errorf("without its body: got %#v", got)
	}
}

// briefWait is a store in which an earlier call frees each key just as a claim begins to wait.
type briefWait struct{ store.Store }

func (s briefWait) Claim(ctx context.Context, request store.Request) (store.Lease, *store.Outcome, error) {
	request.Waiting()
	return s.Store.Claim(ctx, request)
}

// Only the race detector can fail this test.
func TestARepeatStopsRelayingBeforeItTakesOverAFreedKey(t *testing.T) {
	inBubble(t, ServerConfig{}, func(b *bubble) {
		b.store = briefWait{b.store}
		b.ends("OK", Call{Tool: "echo", IdempotencyKey: "k", Notify: func(Notification) {}})
	})
}
