package pool

import (
	"context"
	"slices"
	"time"
	"unicode/utf8"

	"github.com/toolpool/toolpool/classify"
	"github.com/toolpool/toolpool/internal/glob"
	"github.com/toolpool/toolpool/internal/rawjson"
	"github.com/toolpool/toolpool/internal/upstream"
)

// This file decides whether a call needs approval.

const (
	// destructiveTools is the word in [ToolsConfig.RequireApproval] that is no glob.
	destructiveTools = "destructive"
	// maxApprovalBytes lets a stock gRPC client read all that it is asked to approve.
	maxApprovalBytes = 3 << 20
)

// requiresApproval reports whether the rule names a tool, or covers it as one of the
// lists describes it.
func (t *ToolsConfig) requiresApproval(tool string, lists ...*upstream.ToolList) bool {
	return slices.ContainsFunc(t.RequireApproval, func(pattern string) bool {
		if pattern != destructiveTools {
			return glob.Match(pattern, tool)
		}
		return slices.ContainsFunc(lists, func(list *upstream.ToolList) bool {
			return list != nil && list.Tools[tool] != nil && isDestructive(list.Tools[tool].JSON)
		})
	})
}

// coversDestructive reports whether the rule depends on what a server says of its tools.
func (t *ToolsConfig) coversDestructive() bool {
	return slices.Contains(t.RequireApproval, destructiveTools)
}

// isDestructive follows MCP's defaults for the hints that a tool's entry lacks.
func isDestructive(entry []byte) bool {
	hints := rawjson.Field(entry, "annotations")
	return string(rawjson.Field(hints, "readOnlyHint")) != "true" && string(rawjson.Field(hints, "destructiveHint")) != "false"
}

// markForApprovalLocked sets [Tool.RequiresApproval]. One endpoint's word is enough for that.
func (t *tools) markForApprovalLocked(known *knownTools) {
	var lists []*upstream.ToolList
	for _, e := range t.server.endpoints.active {
		lists = append(lists, e.catalog.list.Load())
	}
	rule := known.filter
	for i := range known.visible {
		tool := &known.visible[i]
		tool.RequiresApproval = rule.requiresApproval(tool.Name, lists...) || rule.coversDestructive() && isDestructive(tool.JSON)
	}
}

// callApproval is a call's way through approval: whether it needs one, and its request's wait for it.
type callApproval struct {
	call *call
	// requestWaits is set if the request waits for the started call that it makes.
	requestWaits bool
}

// isMissing reports whether the call is known to need an approval that it does not
// have. The rule is read as it is now, since a reload may have added it.
func (a *callApproval) isMissing() bool {
	c := a.call
	rule := &c.server.config.Load().Tools
	if len(rule.RequireApproval) == 0 || a.isExemptOrGranted() {
		return false
	}
	return rule.requiresApproval(c.Tool) || findVisible(c.server.tools.known.Load().visible, c.Tool).RequiresApproval
}

// isExemptOrGranted reports whether the request starts no tool, or has been approved. One that
// continues a call passes only if its arguments are sure to be that call's.
func (a *callApproval) isExemptOrGranted() bool {
	c := a.call
	if c.request.Method != methodCallTool || c.started && len(c.request.Params) != len(c.params) {
		return true
	}
	return c.owner != nil && (c.Continuation != nil || c.adopted != nil || c.owner.record.read().Approval.granted())
}

// check is asked before each send, so that nothing reaches a server around it.
// Only a current list of the endpoint can say that a tool is not destructive.
func (a *callApproval) check(ctx context.Context, e *endpoint, ran *outcome) *Failure {
	c := a.call
	lacks := a.isMissing()
	if !lacks && c.server.config.Load().Tools.coversDestructive() && !a.isExemptOrGranted() {
		list := e.catalog.fresh(ctx, c.config.ReadyWait)
		lacks = list == nil || list.Tools[c.Tool] == nil || isDestructive(list.Tools[c.Tool].JSON) || a.isMissing()
	}
	switch {
	case !lacks:
		return nil
	case ctx.Err() != nil:
		return cancelled(c.Server)
	case ran.failure != nil: // send reports the earlier failure in the place of this one.
		return refusal(ran.failure.Reason, "The tool now needs approval.")
	case c.Continuation != nil || c.started:
		return unfinished(classify.ContinuationExpired, "The tool has come to need approval since the call began.")
	default:
		return a.required()
	}
}

// required is the failure on which a call goes to its approvers, unless they could not
// be shown what it sends.
func (a *callApproval) required() *Failure {
	c := a.call
	size := len(c.Arguments) + len(c.Meta)
	if size > maxApprovalBytes {
		return refusal(classify.InvalidRequest, "The arguments are %d bytes long, and the limit for a call that needs approval is %d.", size, maxApprovalBytes)
	} else if !utf8.ValidString(c.Arguments) || !utf8.ValidString(c.Meta) {
		return refusal(classify.InvalidRequest, "The arguments of a call that needs approval must be valid UTF-8.")
	}
	failure := refusal(classify.ApprovalExpired, "The tool came to need approval while the call was queued. A call with a new key will wait for that.")
	failure.approval = &approval{Expires: time.Now().Add(c.server.config.Load().ApprovalTimeout).UnixMilli(), Bytes: size}
	return failure
}

// fresh returns a list that reflects every change that the endpoint has announced, or nil
// if none can be had within limit. A list whose lifetime is shorter than the time between
// two refreshes counts for that long.
func (c *catalog) fresh(ctx context.Context, limit time.Duration) *upstream.ToolList {
	s := c.endpoint.server
	s.mu.Lock()
	defer s.mu.Unlock()
	done, before := (<-chan struct{})(c.running), c.count
	switch {
	case c.next == nil && c.running == nil && c.list.Load() != nil && (!c.expiredLocked() || time.Since(c.requested) < minRefreshGap):
		return c.list.Load()
	case c.next != nil || c.running == nil:
		done = c.hurryLocked()
	}
	deadline := time.Now().Add(limit)
	if !s.awaitLocked(ctx, done, deadline) {
		return nil
	}
	if c.awaitLocked(ctx, done, before, deadline); c.count == before || c.failed {
		return nil
	}
	return c.list.Load()
}
