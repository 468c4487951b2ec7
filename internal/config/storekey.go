package config

import (
	"strings"

	"github.com/toolpool/toolpool/internal/seal"
)

// storeKey reads a key or a list of them. One value may hold several, so that a single
// variable can carry a rotation.
func (r *reader) storeKey(n *node) {
	var texts []string
	for _, item := range r.items(n) {
		texts = append(texts, strings.Fields(strings.ReplaceAll(r.required(item), ",", " "))...)
	}
	r.file.StoreKey = strings.Join(texts, ",")
	if _, err := seal.Parse(r.file.StoreKey); err != nil {
		r.fail(n, "%v", err)
	} else if texts == nil {
		r.fail(n, "expected a key, but there is none")
	}
}
