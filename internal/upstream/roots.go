package upstream

import (
	"encoding/json"
	"fmt"
	"net/url"
	"path"
	"path/filepath"
	"strings"
)

// Roots returns the result of roots/list, or "" if no roots are configured.
func (d *Dialer) Roots() string { return d.roots }

// encodeRoots takes absolute paths and file:// URIs.
func encodeRoots(roots []string) (string, error) {
	if len(roots) == 0 {
		return "", nil
	}
	var list []map[string]string
	for _, root := range roots {
		uri, err := url.Parse(root)
		if filepath.IsAbs(root) {
			uri = &url.URL{Scheme: "file", Path: "/" + strings.TrimPrefix(filepath.ToSlash(root), "/")}
		} else if err != nil || uri.Scheme != "file" {
			return "", fmt.Errorf("the root %q is neither an absolute path nor a file:// URI", root)
		}
		list = append(list, map[string]string{"uri": uri.String(), "name": path.Base(uri.Path)})
	}
	encoded, err := json.Marshal(map[string]any{"roots": list})
	return string(encoded), err
}
