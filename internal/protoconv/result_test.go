package protoconv

import (
	"encoding/json"
	"fmt"
	"math"
	"strings"
	"testing"

	"google.golang.org/protobuf/encoding/prototext"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protopath"
	"google.golang.org/protobuf/reflect/protorange"

	pb "github.com/toolpool/toolpool/gen/toolpool/v1"
	"github.com/toolpool/toolpool/internal/gateway"
	"github.com/toolpool/toolpool/internal/testing/long"
	"github.com/toolpool/toolpool/pool"
)

var resultCases = []struct{ name, result, want string }{
	{"empty", `{}`, ``},
	{"nulls", `{"content":null,"isError":null,"_meta":null}`, ``},
	{"text", `{"content":[{"text":"a\n\"\u00e9\ud83d\ude00","type":"text"}],"isError":true}`, `content{text:'a\n"é😀'} is_error:true`},
	{"empty text", `{"content":[{"type":"text","text":"","annotations":null}]}`, `content{text:''}`},
	{
		"annotations",
		`{"content":[{"type":"text","text":"x","annotations":{"audience":["user"],"priority":0,"lastModified":"then"},"_meta":{"k":1}}]}`,
		`content{text:'x' annotations{audience:'user' priority:0 last_modified:'then'} meta_json:'{"k":1}'}`,
	},
	{
		"media",
		`{"content":[{"type":"image","data":"aGk=","mimeType":"image/png"},{"type":"audio","data":"\/\/8\n","mimeType":"audio/wav"}]}`,
		`content{image{data:'hi' mime_type:'image/png'}} content{audio{data:'\xff\xff' mime_type:'audio/wav'}}`,
	},
	{
		"link",
		`{"content":[{"type":"resource_link","uri":"u","name":"n","title":"t","description":"d","mimeType":"m","size":9007199254740993}]}`,
		`content{resource_link{uri:'u' name:'n' title:'t' description:'d' mime_type:'m' size:9007199254740993}}`,
	},
	{
		"resources",
		`{"content":[{"type":"resource","resource":{"uri":"u","text":"x","blob":"","_meta":{}}},{"type":"resource","resource":{"uri":"v","text":"","blob":"aGk="}}]}`,
		`content{resource{uri:'u' text:'x' meta_json:'{}'}} content{resource{uri:'v' blob:'hi'}}`,
	},
	{
		"exact JSON",
		`{"structuredContent":{"z":9007199254740993,"a":5.0,"a":1e400},"_meta":{"b": [ 1 ]}}`,
		`structured_content_json:'{"z":9007199254740993,"a":5.0,"a":1e400}' meta_json:'{"b": [ 1 ]}'`,
	},
	{
		"unknown and malformed blocks",
		`{"content":[{"type":"video"},7,null,{"type":"text"},{"type":"text","text":5},{"type":"image","data":"!"},` +
			`{"type":"resource","resource":{}},{"type":"text","text":"x","annotations":3},{"type":"text","text":"fine"}]}`,
		`content{unknown_json:'{"type":"video"}'} content{unknown_json:'7'} content{unknown_json:'null'}
		content{unknown_json:'{"type":"text"}'} content{unknown_json:'{"type":"text","text":5}'}
		content{unknown_json:'{"type":"image","data":"!"}'} content{unknown_json:'{"type":"resource","resource":{}}'}
		content{unknown_json:'{"type":"text","text":"x","annotations":3}'} content{text:'fine'}`,
	},
	{"content is no list", `{"content":"hi"}`, `content{unknown_json:'"hi"'}`},
	{
		"invalid UTF-8",
		"{\"content\":[{\"type\":\"text\",\"text\":\"a\xffb\"}],\"structuredContent\":{\"k\":\"\xc3\"}}",
		`content{text:'a\ufffdb'} structured_content_json:'{"k":"\ufffd"}'`,
	},
	{
		"values that are not JSON",
		`{"content":[{"type":"text","text":"\q"}],"structuredContent":{"n":NaN}}`,
		`content{unknown_json:'"{\\"type\\":\\"text\\",\\"text\\":\\"\\\\q\\"}"'} structured_content_json:'"{\\"n\\":NaN}"'`,
	},
	{"broken punctuation", `{"content":[1 2]}`, `content{unknown_json:'"{\\"content\\":[1 2]}"'}`},
}

func TestResultsAreConverted(t *testing.T) {
	t.Parallel()
	for _, c := range resultCases {
		t.Run(c.name, func(t *testing.T) {
			got, want := toolResponse(&pool.Result{JSON: []byte(c.result)}, MaxResponseBytes), &pb.CallToolResponse{}
			checkSendable(t, got, MaxResponseBytes)
			if err := prototext.Unmarshal([]byte(c.want), want); err != nil {
				t.Fatal(err)
			}
			if got.Info = nil; !proto.Equal(got, want) {
				t.Errorf("got  %v\nwant %v", got, want)
			}
		})
	}
}

func textResult(text string) string { return `{"content":[{"type":"text","text":"` + text + `"}]}` }

func TestAWarningTakesOnlyTheRoomThatIsLeft(t *testing.T) {
	long.Test(t)
	t.Parallel()
	info := pool.CallInfo{Attempts: 1000, Generation: math.MaxUint64, Queued: math.MaxInt64, Upstream: math.MaxInt64}
	question := &pool.InputRequired{Token: "t", Requests: []pool.InputRequest{{ID: "1", Params: "{}", Guessed: true}}}
	for name, plain := range map[string]pool.Result{
		"answer":   {JSON: []byte(textResult(strings.Repeat("x", 600))), Info: info},
		"question": {InputRequired: question, Info: info},
	} {
		warned := plain
		warned.Info.Warning = "Cause \xff" + strings.Repeat("é", 2000) + " Remedy."
		for limit := uint32(minResultBytes); limit < 2000; limit++ {
			req := &pb.CallToolRequest{MaxResultBytes: limit}
			without, _ := CallResponse(req, &plain)
			with, err := CallResponse(req, &warned)
			if err != nil || !proto.Equal(with.GetTruncation(), without.GetTruncation()) {
				t.Fatalf("%s under a cap of %d: the warning caused %v, %v", name, limit, with.GetTruncation(), err)
			}
			checkSendable(t, with, int(limit))
			if warning := with.GetInfo().GetWarning(); (limit == 500 || limit > 1000) && !strings.HasSuffix(warning, "Remedy.") {
				t.Fatalf("%s under a cap of %d has the warning %q", name, limit, warning)
			}
			if plain.InputRequired != nil && !with.GetInputRequired().GetRequests()[0].GetGuessed() {
				t.Fatal("the guess is not marked")
			}
		}
	}
}

func TestEveryCapIsMet(t *testing.T) {
	t.Parallel()
	result := &pool.Result{
		JSON: []byte(`{"isError":true,"content":[{"type":"text","text":"` + strings.Repeat("é😀", 100) + `"},{"type":"x"}],` +
			`"structuredContent":"` + strings.Repeat("s", 150) + `","_meta":"` + strings.Repeat("m", 150) + `"}`),
		Info: pool.CallInfo{Attempts: 1000, Generation: math.MaxUint64, NewSession: true, Replayed: true, Queued: math.MaxInt64, Upstream: math.MaxInt64},
	}
	whole := proto.Size(toolResponse(result, math.MaxInt32))
	for limit := minResultBytes; limit <= whole; limit++ {
		resp := toolResponse(result, limit)
		checkSendable(t, resp, limit)
		if original := resp.GetTruncation().GetOriginalBytes(); limit < whole && original != uint64(whole) || limit == whole && original != 0 {
			t.Fatalf("under a cap of %d, original_bytes is %d; the whole is %d", limit, original, whole)
		}
	}
}

func TestBlocksBeyondTheCapAreNotHeld(t *testing.T) {
	t.Parallel()
	blocks := blockList{room: 100}
	d := newDecoder([]byte(`[` + strings.Repeat(`{"type":"text","text":"x"},`, 9999) + `1]`))
	blocks.read(&d)
	if blocks.count != 10_000 || len(blocks.kept) != 20 {
		t.Errorf("counted %d blocks and held %d", blocks.count, len(blocks.kept))
	}
}

// checkSendable holds a message to what is promised of every response.
func checkSendable(t *testing.T, message proto.Message, limit int) {
	t.Helper()
	if wire, err := proto.Marshal(message); err != nil || len(wire) > limit {
		t.Fatalf("%d bytes under a cap of %d, with error %v", len(wire), limit, err)
	}
	err := protorange.Range(message.ProtoReflect(), func(path protopath.Values) error {
		leaf := path.Index(-1)
		field := leaf.Step.FieldDescriptor()
		if field != nil && strings.HasSuffix(string(field.Name()), "_json") && !json.Valid([]byte(leaf.Value.String())) {
			return fmt.Errorf("%s is not JSON: %q", path.Path, leaf.Value)
		}
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
}

func FuzzResult(f *testing.F) {
	for _, c := range resultCases {
		f.Add([]byte(c.result), uint16(0))
	}
	f.Add([]byte{}, uint16(0))
	f.Add([]byte(textResult(strings.Repeat("é", 300))), uint16(77))
	f.Add([]byte(`{"contents":[{"uri":"u","blob":"aGk="},3],"messages":[{"role":"user","content":{}}],"prompts":[{"name":"p","arguments":[{"name":"a"}]}]}`), uint16(9))
	f.Add([]byte(`{"resources":[{"uri":"u","size":1}],"resourceTemplates":[{"uriTemplate":"t"}],"inputSchema":true,"progress":1,"data":{}}`), uint16(9))
	f.Fuzz(func(t *testing.T, answer []byte, extra uint16) {
		limit := minResultBytes + int(extra)
		result := &pool.Result{JSON: answer, MaxBytes: limit, Info: pool.CallInfo{Warning: string(answer)}}
		check := func(message proto.Message, err error) {
			if err == nil {
				checkSendable(t, message, limit)
			}
		}
		check(toolResponse(result, limit), nil)
		check(ResourceContents.Convert("a", result))
		check(ResourceList.Convert("a", result))
		check(TemplateList.Convert("a", result))
		check(PromptMessages.Convert("a", result))
		check(PromptList.Convert("a", result))
		checkSendable(t, decodeTool(gateway.Position{Server: "a", Tool: "t"}, pool.Tool{JSON: answer}), math.MaxInt32)
		checkSendable(t, decodeProgress(answer), 64<<10)
		checkSendable(t, decodeLog(answer), 64<<10)
	})
}

func BenchmarkToolResponse(b *testing.B) {
	const line = `a line of ordinary text, with a \"quote\" in it\n`
	for _, size := range []int{100, 1 << 20} {
		result := &pool.Result{JSON: []byte(textResult(strings.Repeat(line, size/len(line))))}
		b.Run(fmt.Sprint(size), func(b *testing.B) {
			b.ReportAllocs()
			b.SetBytes(int64(len(result.JSON)))
			for b.Loop() {
				toolResponse(result, MaxResponseBytes)
			}
		})
	}
}
