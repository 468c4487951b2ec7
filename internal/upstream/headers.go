package upstream

import (
	"fmt"
	"maps"
	"net/http"
	"strings"

	"github.com/mark3labs/mcp-go/mcp"

	"github.com/toolpool/toolpool/internal/rawjson"
)

// maxHeaderDepth bounds how deep in a schema x-mcp-header is looked for.
const maxHeaderDepth = 32

// mirrorInHeader repeats parts of a stateless request for proxies to route by.
func mirrorInHeader(header http.Header, r *Request) {
	header[mcp.HeaderMethod] = []string{r.Method}
	if mcp.MethodRequiresNameHeader(mcp.MCPMethod(r.Method)) || strings.HasPrefix(r.Method, "tasks/") {
		name, _ := mcp.EncodeHeaderValue(r.Name)
		header[mcp.HeaderName] = []string{name}
	}
	for name, value := range r.Tool.paramHeaders(r.Params) {
		header.Set(name, value)
	}
}

func (t *Tool) paramHeaders(params []byte) map[string]string {
	if t == nil || t.mirrored == nil {
		return nil
	}
	return mcp.GenerateParamHeaders(t.mirrored, fmt.Appendf(nil, "{%s}", params))
}

// SameHeaders reports whether the request has the same headers with another
// version of its tool.
func (r *Request) SameHeaders(other *Tool) bool {
	return maps.Equal(r.Tool.paramHeaders(r.Params), other.paramHeaders(r.Params))
}

// headerSchema reduces a schema to what decides headers. mcp-go finds none in a
// schema that has a subschema other than an object, such as true.
func headerSchema(schema []byte, depth int) []byte {
	var kept []byte
	cursor := rawjson.New(schema)
	for name := range cursor.Members() {
		switch name := string(name); {
		case name == "type" || name == "x-mcp-header":
			kept = append(AppendMember(kept, name), cursor.Raw()...)
		case name == "properties" && depth < maxHeaderDepth:
			var properties []byte
			for property := range cursor.Members() {
				properties = append(AppendMember(properties, string(property)), headerSchema(cursor.Raw(), depth+1)...)
			}
			kept = fmt.Appendf(AppendMember(kept, name), "{%s}", properties)
		}
	}
	return fmt.Appendf(nil, "{%s}", kept)
}
