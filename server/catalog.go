package server

import (
	"cmp"
	"context"
	"encoding/base64"
	"iter"
	"slices"
	"sort"
	"strconv"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/toolpool/toolpool/classify"
	pb "github.com/toolpool/toolpool/gen/toolpool/v1"
	"github.com/toolpool/toolpool/pool"
)

// anyObject stands in for a schema that is missing, so that clients can always parse one.
const anyObject = `{"type":"object"}`

func (s toolService) ListTools(ctx context.Context, req *pb.ListToolsRequest) (*pb.ListToolsResponse, error) {
	if req.GetPageSize() < 0 {
		return nil, refusal(classify.InvalidRequest, "page_size is %d, and cannot be negative.", req.GetPageSize())
	}
	after, ok := parsePageToken(req.GetPageToken())
	if !ok {
		return nil, refusal(classify.InvalidRequest, "page_token is not a next_page_token of ListTools.")
	}
	who := callerOf(ctx)
	listings, err := s.listings(ctx, who, req.GetServers())
	if err != nil {
		return nil, err
	}
	return toolPage(listings, who, after, int(req.GetPageSize())), nil
}

// listings wakes only servers that the caller may see.
func (s *Server) listings(ctx context.Context, who *caller, servers []string) ([]pool.Listing, error) {
	for _, server := range servers {
		if err := who.checkSees(server); err != nil {
			return nil, err
		}
	}
	if len(servers) > 0 || who.unrestricted() {
		return s.pool.ListTools(ctx, servers)
	}
	for servers = s.visibleServers(who); len(servers) > 0; {
		listings, err := s.pool.ListTools(ctx, servers)
		asked := servers
		// A reload that removes one of them meanwhile must not fail the list.
		if servers = s.visibleServers(who); err == nil || slices.Equal(asked, servers) {
			return listings, err
		}
	}
	return nil, nil
}

func (s *Server) visibleServers(who *caller) []string {
	return slices.DeleteFunc(slices.Clone(s.pool.ServerNames()), func(server string) bool { return !who.sees(server) })
}

func toolPage(listings []pool.Listing, who *caller, after position, pageSize int) *pb.ListToolsResponse {
	resp := &pb.ListToolsResponse{}
	for _, listing := range listings {
		resp.Servers = append(resp.Servers, &pb.ServerListing{
			Name:    validUTF8(listing.Server),
			State:   serverState(listing.State),
			Stale:   listing.Stale,
			Warning: fitWarning(listing.Warning, listWarningBytes/len(listings)),
		})
	}
	wholePage := maxResponseBytes - proto.Size(resp) - framingBytes
	room, token := wholePage, ""
	for at, raw := range toolsAfter(listings, after) {
		if !who.mayCall(at.server, at.tool) {
			continue
		}
		tool, next := decodeTool(at, raw), at.token()
		if !shrinkTool(tool, wholePage-len(next)) {
			continue
		}
		room -= fieldSize(tool)
		if room < len(next) || pageSize > 0 && len(resp.GetTools()) == pageSize {
			resp.NextPageToken = token
			break
		}
		resp.Tools, token = append(resp.Tools, tool), next
	}
	return resp
}

func toolsAfter(listings []pool.Listing, after position) iter.Seq2[position, []byte] {
	return func(yield func(position, []byte) bool) {
		for _, listing := range listings {
			first := sort.Search(len(listing.Tools), func(i int) bool {
				return cmp.Or(cmp.Compare(listing.Server, after.server), cmp.Compare(listing.Tools[i].Name, after.tool)) > 0
			})
			for _, tool := range listing.Tools[first:] {
				if !yield(position{listing.Server, tool.Name}, tool.JSON) {
					return
				}
			}
		}
	}
}

// position is the last tool of a page. Being a name and no index, it holds while
// tools come and go, and on any replica.
type position struct{ server, tool string }

func (p position) token() string {
	return base64.RawURLEncoding.EncodeToString([]byte(strconv.Quote(p.server) + p.tool))
}

func parsePageToken(token string) (position, bool) {
	if token == "" {
		return position{}, true
	}
	// Whatever goes wrong on the way, the result does not give the token back.
	decoded, _ := base64.RawURLEncoding.DecodeString(token)
	quoted, _ := strconv.QuotedPrefix(string(decoded))
	server, _ := strconv.Unquote(quoted)
	p := position{server, strings.TrimPrefix(string(decoded), quoted)}
	return p, p.token() == token
}

func decodeTool(at position, raw []byte) *pb.Tool {
	tool := &pb.Tool{Server: validUTF8(at.server), Name: validUTF8(at.tool), InputSchemaJson: anyObject}
	d := newDecoder(raw)
	for name := range d.Members() {
		switch string(name) {
		case "title":
			tool.Title = d.text(d.Raw())
		case "description":
			tool.Description = d.text(d.Raw())
		case "inputSchema":
			tool.InputSchemaJson = cmp.Or(optionalJSON(d.Raw()), anyObject)
		case "outputSchema":
			tool.OutputSchemaJson = optionalJSON(d.Raw())
		case "annotations":
			tool.Annotations = d.toolAnnotations()
		case "_meta":
			tool.MetaJson = optionalJSON(d.Raw())
		}
	}
	return tool
}

func (d *decoder) toolAnnotations() *pb.ToolAnnotations {
	if !d.enter('{') {
		return nil
	}
	annotations := &pb.ToolAnnotations{}
	for name := range d.Members() {
		switch string(name) {
		case "title":
			annotations.Title = d.text(d.Raw())
		case "readOnlyHint":
			annotations.ReadOnlyHint = optionalBool(d.Raw())
		case "destructiveHint":
			annotations.DestructiveHint = optionalBool(d.Raw())
		case "idempotentHint":
			annotations.IdempotentHint = optionalBool(d.Raw())
		case "openWorldHint":
			annotations.OpenWorldHint = optionalBool(d.Raw())
		}
	}
	return annotations
}

// shrinkTool leaves out a tool's longest fields until it fits, and reports
// whether it does. Only a name of megabytes does not.
func shrinkTool(tool *pb.Tool, room int) bool {
	if fieldSize(tool) <= room {
		return true
	}
	tool.Truncated = true
	fields := []*string{&tool.Title, &tool.Description, &tool.InputSchemaJson, &tool.OutputSchemaJson, &tool.MetaJson}
	if tool.GetAnnotations() != nil {
		fields = append(fields, &tool.Annotations.Title)
	}
	slices.SortStableFunc(fields, func(a, b *string) int { return len(*b) - len(*a) })
	for _, field := range fields {
		*field = ""
		tool.InputSchemaJson = cmp.Or(tool.GetInputSchemaJson(), anyObject)
		if fieldSize(tool) <= room {
			return true
		}
	}
	return false
}
