package pool

import (
	"bytes"
	"encoding/json"
	"os"
	"reflect"
	"testing"

	"github.com/toolpool/toolpool/classify"
)

// Replicas of other releases read these, so the files never change.
func TestFormat1IsReadAndWrittenAsItWas(t *testing.T) {
	for name, want := range map[string]any{
		"note": &note{
			Format: callFormat, ID: "32d9m8fkd6000041061050o30e20918a1c60q3g", Caller: "agent", Server: "mail", Tool: "send", State: CallInputRequired,
			Created: 1798226000000, Started: 1798226000100, Ended: 1798226000200, Expires: 1798312400000,
			Attempts: 2, RequestBytes: 14, MaxResultBytes: 4096, Progress: `{"progress":1,"total":3}`,
			Token: "T", Questions: []InputRequest{{ID: "1", Method: "elicitation/create", Params: "{}", Guessed: true}}, Next: "N",
			RequestState: `"s"`, Answered: `"roots":{}`,
			Sent: true, Repeatable: true, Asked: true, Private: true, Refused: classify.Cancelled,
			Task: &taskRef{ID: "t1", CreatedAt: "2026-12-25T19:00:00Z"}, QuestionIDs: []string{"7"},
		},
		"note-approval": &note{
			Format: callFormat, ID: "I", Caller: "app", Realm: "caller:app", User: "ann", Server: "bank", Tool: "pay", State: CallPending,
			Created: 1798226000000, Expires: 1798312400000, Attached: true, Approval: approval{Expires: 1798229600000, Bytes: 14, Decision: &decision{
				Call: "I", Approved: true, Caller: "staff", Realm: "R", User: "bob", Note: "fine", Time: 1798226060000,
			}},
		},
		"note-paused": &note{
			Format: callFormat, ID: "I", Server: "mail", Tool: "send", State: CallInputRequired, RequestState: `"s"`,
			PausedAt: origin{Digest: "D", Label: "https://a.example/mcp", Protocol: "2026-07-28"}, Task: &taskRef{ID: "t1", EndpointDigest: "D"},
		},
		"payload-approval": &payload{Format: callFormat, NoInput: true, CannotAnswer: []string{"sampling"}},
		"signal-approval":  &signal{Decision: &decision{Call: "I", Caller: "boss"}},
		"payload":          &payload{Format: callFormat, Arguments: `{"to":"alice"}`, Meta: `{"trace":1}`, SessionKey: "private"},
		"signal":           &signal{Cancel: true, Keep: true, Token: "T", Responses: map[string]string{"1": `{"action":"accept"}`}},
	} {
		golden, err := os.ReadFile("testdata/format1/" + name + ".json")
		if err != nil {
			t.Fatal(err)
		}
		got := reflect.New(reflect.TypeOf(want).Elem()).Interface()
		if err := json.Unmarshal(golden, got); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s is read as %+v, %v", name, got, err)
		}
		if written := encode(want); !bytes.Equal(written, bytes.TrimSpace(golden)) {
			t.Errorf("%s is written as %s", name, written)
		}
	}
}

func TestANoteMayHaveLaterFieldsButNoLaterFormat(t *testing.T) {
	if n, err := decodeNote([]byte(`{"v":1,"sent":true,"later":1}`)); err != nil || !n.Sent {
		t.Errorf("a later field: got %+v, %v", n, err)
	}
	if _, err := decodeNote([]byte(`{"v":2}`)); err == nil {
		t.Error("a later format was read")
	}
}
