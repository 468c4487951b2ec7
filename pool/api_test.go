package pool

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/toolpool/toolpool/classify"
)

func TestAFilterThatComesOutNilCanAllowNothing(t *testing.T) {
	inBubble(t, ServerConfig{Tools: ToolsConfig{Restricted: true}}, func(b *bubble) {
		b.expect(classify.ToolNotFound, Call{Tool: "echo"})
		listings, err := b.As(User{}, "").ListToolsWhere(b.t.Context(), func(string) bool { return false })
		b.is("error", err, nil)
		b.is("listings", len(listings), 0)
	})
}

func TestAnUnknownWordMakesAServerMisconfigured(t *testing.T) {
	for want, config := range map[string]ServerConfig{
		`"OFF"`:       {Retry: "OFF"},
		`"websocket"`: {Transport: "websocket"},
		`"Sampling"`:  {ClientCapabilities: []string{"Sampling"}},
		`"drop_["`:    {Tools: ToolsConfig{Exclude: []string{"drop_["}}},
	} {
		t.Run(want, func(t *testing.T) {
			inBubble(t, config, func(b *bubble) {
				b.expect(classify.Misconfigured, Call{Tool: "echo"})
				b.is("the error names it", strings.Contains(b.after(0).LastError, want), true)
				b.is("requests", b.host.Count("*"), 0)
			})
		})
	}
}

func TestABurstOfZeroIsOneSecondsWorth(t *testing.T) {
	inBubble(t, ServerConfig{}, func(b *bubble) {
		for i, allowed := range []bool{true, true, true, false} {
			if err := b.AllowCaller(b.t.Context(), "a", 2.5, 0); (err == nil) != allowed {
				b.t.Errorf("request %d: %v", i, err)
			}
		}
		b.is("without a limit", b.AllowCaller(b.t.Context(), "b", 0, 0), nil)
	})
}

func TestFailuresMatchTheErrorsOfContexts(t *testing.T) {
	inBubble(t, ServerConfig{Timeout: time.Minute}, func(b *bubble) {
		check := func(ctx context.Context, call Call, deadline, canceled bool) {
			call.Server = "s"
			_, err := b.CallTool(ctx, call)
			if errors.Is(err, context.DeadlineExceeded) != deadline || errors.Is(err, context.Canceled) != canceled {
				b.t.Errorf("%+v: %v", call, err)
			}
		}
		for _, key := range []string{"", "k"} {
			ctx, cancel := context.WithTimeout(b.t.Context(), time.Second)
			check(ctx, Call{Tool: "hang", IdempotencyKey: key}, true, false)
			cancel()
		}
		ctx, cancel := context.WithCancel(b.t.Context())
		time.AfterFunc(time.Second, cancel)
		check(ctx, Call{Tool: "hang"}, false, true)
		check(b.t.Context(), Call{Tool: "hang"}, true, false)
		check(b.t.Context(), Call{Tool: "unknown"}, false, false)
	})
}
