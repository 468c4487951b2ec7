package faulttest

import (
	"strconv"
	"strings"
	"testing"

	"github.com/toolpool/toolpool/internal/testing/mcptest"
)

const doneReply = `{"jsonrpc":"2.0","id":$ID,"result":{"content":[{"type":"text","text":"done"}]}}`

func TestAReplyThatEndsALineOfOtherOutputIsDelivered(t *testing.T) {
	table(t, overStdio, map[string]string{
		"text":                "Fetching... ",
		"braces and a quote":  `{'a': "1} `,
		"an unfinished frame": `{"jsonrpc":"2.0","method":"notif`,
	}, func(r *rig, before string) {
		r.tool("work", mcptest.Raw(before+doneReply))
		r.start()
		r.equal("text", r.call(answered, "work").text(), "done")
		r.unharmed()
	})
}

func TestOutputThatOnlyQuotesAReplyEndsNoCall(t *testing.T) {
	const forged = `{"jsonrpc":"2.0","id":$ID,"result":{}}`
	table(t, kinds{"stdio": stdio}, map[string]string{
		"in the middle of a line": "sending " + forged + " soon",
		"the request":             `got {"jsonrpc":"2.0","id":$ID,"method":"tools/call","params":{}}`,
		"a log with the id":       `{"level":"info","id":$ID,"result":"pending"}`,
	}, func(r *rig, line string) {
		r.tool("work", mcptest.Raw(line+"\n"+doneReply))
		r.start()
		r.equal("text", r.call(answered, "work").text(), "done")
	})
}

func TestRequestIDsCannotBeGuessedAndFitADouble(t *testing.T) {
	r := newRig(t, stdio)
	r.start()
	var last, widestStep int64
	for i := range 5 {
		r.call(answered, "echo")
		id, err := strconv.ParseInt(string(r.fake.Last("tools/call").ID), 10, 53)
		r.must(err)
		if i > 0 {
			widestStep = max(widestStep, id-last, last-id)
		}
		last = id
	}
	if widestStep < 1<<32 {
		r.Errorf("ids differ by %d at most", widestStep)
	}
}

func TestAnUnusableReplyEndsItsCallAndNamesTheCause(t *testing.T) {
	type reply struct{ text, cause string }
	table(t, kinds{"stdio": stdio, "sse": oldSSE, "http": plainHTTP, "http-stream": streamHTTP}, map[string]reply{
		"a bare quote":      {strings.Replace(doneReply, "done", `a 5" disk`, 1), "not valid JSON"},
		"with the id last":  {`{"jsonrpc":"2.0","result":{"text":"a 5" disk"},"id":$ID}`, "not valid JSON"},
		"without a result":  {`{"jsonrpc":"2.0","id":$ID}`, `neither "result" nor "error"`},
		"without a version": {`{"id":$ID,"result":{}}`, `lacks "jsonrpc"`},
	}, func(r *rig, c reply) {
		r.tool("work", mcptest.Raw(c.text))
		r.start()
		r.contains(r.call(badResponse, "work").message, c.cause)
		r.equal("runs", r.fake.Runs("work"), 1)
		r.call(answered, "echo")
	})
}

func TestAChildsErrorWithoutAnIDEndsTheOneRunningCall(t *testing.T) {
	each(t, overStdio, func(r *rig) {
		r.tool("work", mcptest.Raw(`{"jsonrpc":"2.0","id":null,"error":{"code":-32600,"message":"Invalid request"}}`))
		r.start()
		r.contains(r.call(badResponse, "work").message, "-32600", "Invalid request")
	})
}

func TestAnEventStreamMayEndItsLinesInAnyWay(t *testing.T) {
	table(t, withSessions, map[string]string{"CR": "\r", "CRLF": "\r\n"}, func(r *rig, newline string) {
		r.tool("work", func(q *mcptest.Request) {
			q.EndLinesWith(newline)
			q.Notify("notifications/message", `{"level":"info","data":"working"}`)
			q.Text("done")
		})
		r.start()
		r.equal("text", r.call(answered, "work").text(), "done")
	})
}

func TestAFailedHandshakeQuotesWhatTheChildPrinted(t *testing.T) {
	r := newRig(t, stdio)
	r.config.Reconnect.ParkAfter, r.config.Reconnect.ProbeInterval = 1, never
	r.fake.On("*", func(q *mcptest.Request) { q.Send("Need to install the following packages"); q.Error(-32603, "no") })
	r.configure()
	r.untilState("PARKED")
	r.contains(r.status().GetLastError(), "Need to install the following packages")
}
