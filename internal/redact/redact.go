// Package redact keeps a server's secrets out of text that others will read.
package redact

import (
	"encoding/json"
	"net/url"
	"slices"
	"strings"
	"sync"
)

// Mask stands in for a secret.
const Mask = "[redacted]"

const (
	// minSecret is the shortest secret that is masked. Masking values such as "1" and
	// "on" would ruin ordinary text.
	minSecret = 4
	// maxLearned bounds the secrets that a Redactor keeps besides the configured ones.
	maxLearned = 64
)

// Redactor masks known secrets. Its zero value knows none.
type Redactor struct {
	mu      sync.Mutex
	fixed   []string
	learned []string
}

// Set replaces the configured secrets. The old ones are remembered for a while,
// because sessions that were given them may still be running.
func (r *Redactor) Set(secrets []string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	old := r.fixed
	r.fixed = nil
	for _, secret := range secrets {
		r.fixed = append(r.fixed, spellings(secret)...)
	}
	r.remember(slices.DeleteFunc(old, func(s string) bool { return slices.Contains(r.fixed, s) }))
}

// Learn adds a secret that was obtained at run time.
func (r *Redactor) Learn(secret string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.remember(spellings(secret))
}

func (r *Redactor) remember(secrets []string) {
	r.learned = append(slices.DeleteFunc(r.learned, func(s string) bool { return slices.Contains(secrets, s) }), secrets...)
	r.learned = slices.Delete(r.learned, 0, max(0, len(r.learned)-maxLearned))
}

// Text returns text with every known secret masked.
func (r *Redactor) Text(text string) string {
	r.mu.Lock()
	secrets := slices.Concat(r.fixed, r.learned)
	r.mu.Unlock()

	// All matches are marked before any is replaced, so that overlapping secrets are
	// fully masked.
	var hidden []bool
	for _, secret := range secrets {
		for at := 0; ; at++ {
			next := strings.Index(text[at:], secret)
			if next < 0 {
				break
			}
			if hidden == nil {
				hidden = make([]bool, len(text))
			}
			at += next
			for i := range len(secret) {
				hidden[at+i] = true
			}
		}
	}
	if hidden == nil {
		return text
	}
	var out strings.Builder
	for i := range len(text) {
		if !hidden[i] {
			out.WriteByte(text[i])
		} else if i == 0 || !hidden[i-1] {
			out.WriteString(Mask)
		}
	}
	return out.String()
}

// spellings returns the forms in which a server is likely to echo a secret.
func spellings(secret string) []string {
	quoted, _ := json.Marshal(secret) // A string always encodes.
	forms := []string{secret, url.QueryEscape(secret), url.PathEscape(secret), string(quoted[1 : len(quoted)-1])}
	for line := range strings.Lines(secret) {
		forms = append(forms, strings.TrimSpace(line))
	}
	slices.Sort(forms)
	return slices.DeleteFunc(slices.Compact(forms), func(form string) bool {
		return len(secret) < minSecret || len(form) < minSecret
	})
}
