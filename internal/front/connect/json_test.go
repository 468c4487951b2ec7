package connect

import (
	"runtime"
	"strings"
	"testing"

	pb "github.com/toolpool/toolpool/gen/toolpool/v1"
)

func TestSkimmingFindsTheKeyInLittleMemory(t *testing.T) {
	for name, arguments := range map[string]string{
		"text":    `"` + strings.Repeat("é", 1<<20) + `"`,
		"escapes": `"x` + strings.Repeat(`\"\u00e9\\`, 1<<18) + `"`,
		"values":  `[` + strings.Repeat(`{"key":1},`, 1<<18) + `{}]`,
		"digits":  strings.Repeat(" ", 1<<20) + strings.Repeat("1", 1<<20),
	} {
		source := strings.NewReader(`{"call": {"server":"a", "arguments":{"idempotencyKey":"no","v":` + arguments + `}, "idempotency_key":"k\u00e9", "storeId":"s"}}`)
		var request pb.StreamToolRequest
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		skimJSON(source, request.ProtoReflect())
		runtime.ReadMemStats(&after)
		call, allocated := request.GetCall(), after.TotalAlloc-before.TotalAlloc
		if call.GetServer() != "a" || call.GetIdempotencyKey() != "ké" || call.GetStoreId() != "s" || call.GetArgs() != nil || allocated > 512<<10 {
			t.Errorf("%s: got %v, with %d bytes allocated", name, call, allocated)
		}
	}
}

func TestCountJSONValues(t *testing.T) {
	if got := countJSONValues([]byte(`{"a\\":[1,2,"\",[{"],"b":null}`)); got != 5 {
		t.Errorf("got %d, want 5", got)
	}
}
