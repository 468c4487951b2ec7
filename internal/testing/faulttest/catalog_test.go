package faulttest

import (
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/toolpool/toolpool/internal/testing/mcptest"
	"github.com/toolpool/toolpool/pool"
)

const listChanged = "notifications/tools/list_changed"

// announce sends list_changed as soon as toolpool listens for it.
func (r *rig) announce() {
	r.Helper()
	r.until("toolpool listens", func() bool { return r.fake.Notify(listChanged, `{}`) > 0 })
}

func TestAnAnnouncedChangeBecomesAnEvent(t *testing.T) {
	each(t, everyKind, func(r *rig) {
		r.tool("old", mcptest.Echo)
		r.start()
		r.tool("old", nil)
		r.tool("new", mcptest.Echo)
		r.tool("read", mcptest.Echo)
		r.announce()
		r.await("catalog +[new] -[old] ~[read]")
		r.equal("tools", r.toolNames(), "echo new read")
	})
}

func TestAChangeAnnouncedDuringACallDoesNotBlockIt(t *testing.T) {
	each(t, stateful, func(r *rig) {
		list, open := gate(serve)
		r.tool("install", func(q *mcptest.Request) {
			r.fake.On("tools/list", list)
			r.tool("new", mcptest.Echo)
			q.Notify(listChanged, `{}`)
			q.Text("done")
		})
		r.start()
		r.call(answered, "install")
		r.untilCount("tools/list", 2)
		r.call(answered, "echo")
		open()
		r.await("catalog +[new]")
	})
}

func TestASubscriptionThatEndsIsOpenedAgain(t *testing.T) {
	each(t, stateless, func(r *rig) {
		r.fake.On("subscriptions/listen", inTurn(result(`{}`), serve))
		r.start()
		r.untilCount("subscriptions/listen", 2)
		r.equal("filter", string(r.fake.Last("subscriptions/listen").Param("notifications", "toolsListChanged")), "true")
		r.tool("new", mcptest.Echo)
		r.announce()
		r.await("catalog +[new]")
		r.unharmed()
	})
}

func TestAStreamOfNewsThatFailsAtFirstIsTriedAgain(t *testing.T) {
	table(t, kinds{"http": plainHTTP, "http-2026": statelessHTTP}, map[string]int{"503": 503, "429": 429}, func(r *rig, status int) {
		fail, open := gate(httpStatus(status, ""))
		r.fake.On("GET", inTurn(fail, serve))
		r.fake.On("subscriptions/listen", inTurn(fail, serve))
		r.start()
		r.tool("unannounced", mcptest.Echo)
		open()
		r.await("catalog +[unannounced]")
		r.tool("new", mcptest.Echo)
		r.announce()
		r.await("catalog +[new]")
		r.unharmed()
	})
}

func TestOddPagesMakeOneCompleteList(t *testing.T) {
	type pages map[string]string // by the cursor's JSON
	table(t, kinds{"http": plainHTTP}, map[string]pages{
		"repeats and an empty page": {
			``:    `{"tools":[{"name":"c"},{"name":"a"}],"nextCursor":"1"}`,
			`"1"`: `{"tools":[],"nextCursor":"2"}`,
			`"2"`: `{"tools":[{"name":"a"},{"name":"b"}],"nextCursor":null}`,
		},
		"a cycle": {
			``:    `{"tools":[{"name":"a"}],"nextCursor":"1"}`,
			`"1"`: `{"tools":[{"name":"b"}],"nextCursor":"2"}`,
			`"2"`: `{"tools":[{"name":"c"}],"nextCursor":"1"}`,
		},
		"broken entries": {``: `{"tools":[{"name":"a","inputSchema":7},null,"x",{"name":5},{},{"name":"b","annotations":[]},{"name":"c"}]}`},
	}, func(r *rig, p pages) {
		r.fake.On("tools/list", func(q *mcptest.Request) { q.Result(p[string(q.Param("cursor"))]) })
		r.start()
		r.equal("tools", r.toolNames(), "a b c")
	})
}

func TestPagesWithoutEndAreCutOff(t *testing.T) {
	table(t, kinds{"stdio": stdio}, map[string]int{"new tools": 500, "nothing new": 0}, func(r *rig, perPage int) {
		var pages atomic.Int64
		r.fake.On("tools/list", func(q *mcptest.Request) {
			page := pages.Add(1)
			var tools strings.Builder
			for i := range perPage {
				fmt.Fprintf(&tools, `,{"name":"t%d-%d"}`, page, i)
			}
			q.Result(fmt.Sprintf(`{"tools":[{"name":"echo"}%s],"nextCursor":"%d"}`, &tools, page))
		})
		r.start()
		r.atMost("tools", int(r.status().GetToolCount()), 10_000)
		r.call(answered, "echo")
	})
}

func TestADownServerKeepsItsToolsAndFailsNoListing(t *testing.T) {
	r := newRig(t, stdio)
	r.config.ReadyWait = never
	r.addOther()
	r.start()
	r.crash()
	list := r.list()
	r.equal("tools", len(list.GetTools()), 4)
	for _, s := range list.GetServers() {
		r.equal(s.GetName()+" is stale", s.GetStale(), s.GetName() == "fake")
	}
}

func TestAnUnknownToolCausesOneRateLimitedRefresh(t *testing.T) {
	r := newRig(t, stdio)
	began := time.Now()
	r.start()
	r.crowd(30, noTool, "absent")()
	r.atMost("lists", r.fake.Count("tools/list"), 3+2*int(time.Since(began)/time.Second))
	r.tool("unannounced", mcptest.Echo)
	r.until("the new tool is found", func() bool { return r.try(r.ctx(), &request{Tool: "unannounced"}).verdict == answered })
}

func TestFiltersHoldForCallsAsForLists(t *testing.T) {
	r := newRig(t, plainHTTP)
	r.tool("erase", mcptest.Echo)
	r.start()
	for _, c := range []struct {
		filter pool.ToolsConfig
		want   string
	}{
		{pool.ToolsConfig{Include: []string{"e*"}}, "echo erase"},
		{pool.ToolsConfig{Include: []string{"e*"}, Exclude: []string{"*se"}}, "echo"},
		{pool.ToolsConfig{Include: []string{}}, ""},
		{pool.ToolsConfig{Exclude: []string{"echo"}}, "erase read"},
		{pool.ToolsConfig{}, "echo erase read"},
	} {
		r.config.Tools = c.filter
		r.configure()
		r.equal("tools", r.toolNames(), c.want)
		for _, tool := range []string{"echo", "erase", "read"} {
			runs := r.fake.Runs(tool)
			if strings.Contains(c.want, tool) {
				r.call(answered, tool)
			} else {
				r.call(noTool, tool)
				r.equal("runs of a hidden tool", r.fake.Runs(tool), runs)
			}
		}
	}
	r.unharmed()
}
