package store

import (
	"cmp"
	"strings"
)

// Location says which store is meant. At most one field is set, and the zero
// value is memory.
type Location struct {
	// File is the path of a file store.
	File string
	// URL is that of a Valkey, and may hold a password.
	URL string
}

// ParseLocation reads "memory", "file:PATH" or a URL, which it does not check.
// The empty setting is memory too.
func ParseLocation(setting string) Location {
	if path, ok := strings.CutPrefix(setting, "file:"); ok && path != "" {
		return Location{File: path}
	}
	if setting == "memory" {
		return Location{}
	}
	return Location{URL: setting}
}

// Setting is the text that [ParseLocation] reads.
func (l Location) Setting() string {
	if l.File != "" {
		return "file:" + l.File
	}
	return cmp.Or(l.URL, "memory")
}
