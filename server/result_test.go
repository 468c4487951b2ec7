package server

import (
	"encoding/json"
	"fmt"
	"math"
	"strings"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protopath"
	"google.golang.org/protobuf/reflect/protorange"
	"google.golang.org/protobuf/types/known/structpb"

	pb "github.com/toolpool/toolpool/gen/toolpool/v1"
	"github.com/toolpool/toolpool/internal/testing/mcptest"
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
	f := start(t, Options{}, func(f *fixture) {
		for _, c := range resultCases {
			withTool(c.name, answering(c.result))(f)
		}
	})
	for _, c := range resultCases {
		t.Run(c.name, func(t *testing.T) {
			resp := must(f.CallTool(f.ctx, callOf(c.name)))(t)
			if info := resp.GetInfo(); info.GetAttempts() != 1 || info.GetSessionGeneration() == 0 || info.GetUpstreamTime() == nil {
				t.Errorf("info is %v", info)
			}
			resp.Info = nil
			wantProto(t, resp, c.want)
		})
	}
}

func textResult(text string) string { return `{"content":[{"type":"text","text":"` + text + `"}]}` }

func TestLargeResultFitsAStockClientAndIsKeptForItsKey(t *testing.T) {
	t.Parallel()
	text := strings.Repeat("0123456é", 5<<20/9)
	f := start(t, Options{}, withTool("big", answering(textResult(text))))
	req := callOf("big")
	req.IdempotencyKey = "k"

	cut := must(f.CallTool(f.ctx, req))(t)
	kept := cut.GetContent()[0].GetText()
	if !strings.HasPrefix(text, kept) || len(kept) < maxResponseBytes-1024 || cut.GetTruncation().GetOriginalBytes() < uint64(len(text)) {
		t.Errorf("kept %d bytes, with truncation %v", len(kept), cut.GetTruncation())
	}
	wantPhrases(t, cut.GetContent()[1].GetText(), "to fit 4194304", "the rest of the text")

	req.MaxResultBytes = 8 << 20
	whole := must(f.CallTool(f.ctx, req, grpc.MaxCallRecvMsgSize(8<<20)))(t)
	if whole.GetContent()[0].GetText() != text || whole.GetTruncation() != nil || !whole.GetInfo().GetReplayed() || f.a.Runs("big") != 1 {
		t.Errorf("the repeat has truncation %v and info %v", whole.GetTruncation(), whole.GetInfo())
	}
}

func TestTruncationKeepsWhatItCan(t *testing.T) {
	t.Parallel()
	long := strings.Repeat("AAAA", 500)
	text := func(s string) string { return `{"type":"text","text":"` + s + `"}` }
	cases := []struct {
		name, result string
		kept         []string
		lost         string
	}{
		{"media", `{"content":[{"type":"image","data":"` + long + `"},` + text("caption") + `]}`, []string{"caption"}, "1 of 2 blocks"},
		{"large JSON", `{"content":[` + text("summary") + `],"structuredContent":["` + long + `"],"_meta":{"id":7}}`, []string{"summary", `"id":7`}, "structured content"},
		{"small JSON", `{"content":[` + text(long) + `,` + text("late") + `],"structuredContent":{"n":1}}`, []string{"AAAA", `"n":1`}, "the rest of the text, 1 of 2 blocks"},
		{"resource", `{"content":[{"type":"resource","resource":{"uri":"u","text":"` + long + `"}}],"_meta":["` + long + `"]}`, []string{"AAAA"}, "the rest of the text, _meta"},
		{"many blocks", `{"content":[` + strings.Repeat(`1,`, 9_999) + `1]}`, []string{"1"}, "of 10000 blocks"},
	}
	f := start(t, Options{}, func(f *fixture) {
		f.config.Servers["a"] = pool.ServerConfig{URL: f.a.URL, MaxResultBytes: 1000}
		for _, c := range cases {
			withTool(c.name, answering(c.result))(f)
		}
	})
	for _, c := range cases {
		t.Run(c.name, func(t *testing.T) {
			resp := must(f.CallTool(f.ctx, callOf(c.name), grpc.MaxCallRecvMsgSize(1000)))(t)
			last := len(resp.GetContent()) - 1
			wantPhrases(t, resp.GetContent()[last].GetText(), c.lost+".]")
			resp.Content = resp.Content[:last]
			wantPhrases(t, string(must(proto.Marshal(resp))(t)), c.kept...)
		})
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
	if size := len(must(proto.Marshal(message))(t)); size > limit {
		t.Fatalf("%d bytes under a cap of %d", size, limit)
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
		result := &pool.Result{JSON: answer, MaxBytes: limit}
		check := func(message proto.Message, err error) {
			if err == nil {
				checkSendable(t, message, limit)
			}
		}
		check(toolResponse(result, limit), nil)
		check(resourceContents.convert("a", result))
		check(resourceList.convert("a", result))
		check(templateList.convert("a", result))
		check(promptMessages.convert("a", result))
		check(promptList.convert("a", result))
		checkSendable(t, decodeTool(position{"a", "t"}, answer), math.MaxInt32)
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
				toolResponse(result, maxResponseBytes)
			}
		})
	}
}

func structCall(t *testing.T, arguments map[string]any) *pb.CallToolRequest {
	req := callOf("echo")
	req.Args = &pb.CallToolRequest_Arguments{Arguments: must(structpb.NewStruct(arguments))(t)}
	return req
}

func TestArgumentsArriveAsTheyWereMeant(t *testing.T) {
	t.Parallel()
	f := start(t, Options{})
	exact := `{"z":9007199254740993,"a":5.0}`
	for want, req := range map[string]*pb.CallToolRequest{
		`{}`:  callOf("echo"),
		exact: callWith("echo", exact),
		`{"big":-9007199254740991,"l":[5,0.5,null,true,"\""]}`: structCall(t, map[string]any{"big": 1 - 1<<53, "l": []any{5, 0.5, nil, true, `"`}}),
	} {
		if got := must(f.CallTool(f.ctx, req))(t).GetContent()[0].GetText(); got != want {
			t.Errorf("the server got %s, want %s", got, want)
		}
	}
}

func TestBadRequestsReachNoServer(t *testing.T) {
	t.Parallel()
	f := start(t, Options{})
	huge := callWith("echo", strings.Repeat(" ", maxRequestBytes))
	for phrase, req := range map[string]*pb.CallToolRequest{
		`"ids.1" is -9.007199254740992e+15`: structCall(t, map[string]any{"ids": []any{1, -1 << 53}}),
		"arguments_json":                    structCall(t, map[string]any{"id": 1 << 53}),
		`"a.b" is NaN`:                      structCall(t, map[string]any{"a": map[string]any{"b": math.NaN()}}),
		"+Inf":                              structCall(t, map[string]any{"n": math.Inf(1)}),
		"object":                            callWith("echo", `[]`),
		"the least is 256":                  {Server: "a", Tool: "echo", MaxResultBytes: 255},
		"bytes, and the limit is 16777216":  huge,
	} {
		wantFailure(t, errorOf(f.CallTool(f.ctx, req)), codes.InvalidArgument, "INVALID_REQUEST", phrase)
		wantFailure(t, streamError(f.StreamTool(f.ctx, &pb.StreamToolRequest{Call: req})), codes.InvalidArgument, "INVALID_REQUEST", phrase)
	}
	if n := f.a.Count("tools/call"); n != 0 {
		t.Errorf("the server got %d calls", n)
	}
}

func TestInputGoesToTheCallerAndBack(t *testing.T) {
	t.Parallel()
	question := `{"message":"` + strings.Repeat("why? ", 60) + `","requestedSchema":{"type":"object","properties":{}}}`
	f := start(t, Options{}, withTool("ask", func(r *mcptest.Request) {
		answer, _ := r.Ask("elicitation/create", question)
		r.Text(string(answer))
	}), func(f *fixture) {
		f.config.Servers["a"] = pool.ServerConfig{URL: f.a.URL, ClientCapabilities: []string{"elicitation"}}
	})
	req := callOf("ask")
	req.AcceptInput = true
	input := must(f.CallTool(f.ctx, req))(t).GetInputRequired()
	asked := input.GetRequests()[0]
	wantPhrases(t, asked.GetMethod()+asked.GetParamsJson(), "elicitation/create", "why?")

	req.Continuation = &pb.Continuation{Token: input.GetToken(), ResponsesJson: map[string]string{asked.GetId(): `{"action":"decline"}`}}
	wantPhrases(t, must(f.CallTool(f.ctx, req))(t).GetContent()[0].GetText(), "decline")

	req.Continuation, req.MaxResultBytes = nil, 256
	wantFailure(t, errorOf(f.CallTool(f.ctx, req)), codes.OutOfRange, "RESULT_TOO_LARGE", "max_result_bytes is 256")
}
