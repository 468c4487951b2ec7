package gateway

import (
	"slices"

	"github.com/toolpool/toolpool/internal/access"
	"github.com/toolpool/toolpool/internal/clip"
	"github.com/toolpool/toolpool/pool"
)

// permission is what an operation needs of its caller.
type permission int

const (
	// needsAdmin is the zero value, so that an operation that does not say is for admins.
	needsAdmin permission = iota
	// needsCaller lets in any caller.
	needsCaller
	// needsApprover asks for a caller with approves.
	needsApprover
	// needsSight asks that the caller sees each of the operation's servers.
	needsSight
	// needsTool asks that the caller may call the operation's tool.
	needsTool
	// needsWholeServer asks for all of the operation's server.
	needsWholeServer
)

// checkGrants denies in the same words whether or not a server or a tool exists.
func (g *Gateway) checkGrants(op *operation) error {
	switch op.needs {
	case needsApprover:
		if !op.Who.Approves() {
			return denied(op.Who, "DecideCall, which is for callers with approves")
		}
	case needsSight:
		for _, server := range op.servers {
			if !g.sees(op.Who, server) {
				return deniedServer(op.Who, server)
			}
		}
	case needsTool:
		if !op.Who.MayCall(op.server, op.tool) {
			return deniedTool(op.Who, op.server, op.tool)
		}
	case needsWholeServer:
		if !op.Who.HasAllOf(op.server) {
			return denied(op.Who, "the resources and prompts of server "+clip.Quote(op.server))
		}
	}
	return nil
}

func deniedServer(who access.Principal, server string) error {
	return denied(who, "server "+clip.Quote(server))
}

func deniedTool(who access.Principal, server, tool string) error {
	return denied(who, "tool "+clip.Quote(tool)+" of server "+clip.Quote(server))
}

// sees reports whether a caller may know of a server, given its last known tools.
func (g *Gateway) sees(who access.Principal, server string) bool {
	if named := who.Names(server); named || !who.Reaches(server) {
		return named
	}
	detail, err := g.view(who).Server(server)
	return err == nil && seesWith(who, server, detail.Tools)
}

// seesWith shows a caller the servers that its globs name, and those with a tool
// that it may call. So "team/mail/*" shows a server "team" only if that has a tool
// such as "mail/send".
func seesWith(who access.Principal, server string, tools []pool.Tool) bool {
	return who.Names(server) ||
		who.Reaches(server) && slices.ContainsFunc(tools, func(tool pool.Tool) bool { return who.MayCall(server, tool.Name) })
}

// callableTools returns those of a server's tools that the caller may call. The result must not be changed.
func callableTools(who access.Principal, server string, tools []pool.Tool) []pool.Tool {
	if who.HasAllOf(server) {
		return tools
	}
	return slices.DeleteFunc(slices.Clone(tools), func(tool pool.Tool) bool { return !who.MayCall(server, tool.Name) })
}

func callableNames(who access.Principal, server string, tools []string) []string {
	return slices.DeleteFunc(slices.Clone(tools), func(tool string) bool { return !who.MayCall(server, tool) })
}
