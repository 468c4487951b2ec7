package upstream

import (
	"bytes"
	"encoding/json"
	"io"
	"strings"
	"testing"
	"testing/iotest"
)

func FuzzAResponseIsSalvagedFromBehindAnyText(f *testing.F) {
	f.Add("Fetching... ", "done")
	f.Add(`{"jsonrpc":"2.0","id":"\`, `}{ "\" \\`)
	f.Fuzz(func(t *testing.T, before, text string) {
		result, _ := json.Marshal(map[string]string{"text": text})
		m, found := trailingResponse([]byte(">" + before + `{"jsonrpc":"2.0","id":70000000000000,"result":` + string(result) + "}\r"))
		if !found || parseID(m.id) != 7e13 || !bytes.Equal(m.result, result) {
			t.Errorf("found is %v, with the id %s and the result %s", found, m.id, m.result)
		}
	})
}

func FuzzSalvageInventsNoReply(f *testing.F) {
	for _, seed := range []string{
		`log {"jsonrpc":"2.0","id":70000000000000,"result":{}}`, `log {"jsonrpc":"2.0","id":70000000000000,"result":{}} sent`,
		`{"jsonrpc":"2.0","result":{"text":"5" disk"},"id":"70000000000000"}`, `got {"jsonrpc":"2.0","id":70000000000000,"method":"ping"}`, `"}`,
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, line []byte) {
		if m, found := trailingResponse(line); found && (m.method != "" || !m.responds || !bytes.HasSuffix(bytes.TrimSpace(line), []byte("}"))) {
			t.Errorf("took %+v for a response that ends its line", m)
		}
		var request struct{ Method string }
		isRequest := json.Unmarshal(line, &request) == nil && request.Method != "" && bytes.Count(bytes.ToLower(line), []byte("method")) == 1 &&
			bytes.Contains(line, []byte(`"method":`))
		if id := brokenResponseID(line); id != 0 && (isRequest || id < minID || id >= maxID) {
			t.Errorf("found the id %d", id)
		}
	})
}

func FuzzLineEndingsBecomeLineFeeds(f *testing.F) {
	f.Add("a\rb\r\nc\n\r\r\n\nd\r", uint8(1))
	f.Add("data: x\r\n\r\n", uint8(7))
	f.Fuzz(func(t *testing.T, stream string, cut uint8) {
		want := strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(stream)
		at := min(int(cut), len(stream))
		for _, source := range []io.Reader{
			io.MultiReader(strings.NewReader(stream[:at]), strings.NewReader(stream[at:])),
			iotest.DataErrReader(iotest.OneByteReader(strings.NewReader(stream))),
		} {
			if got, err := io.ReadAll(&lineFeeds{source: source}); err != nil || string(got) != want {
				t.Errorf("got %q and %v, want %q", got, err, want)
			}
		}
	})
}
