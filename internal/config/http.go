package config

import (
	"net/textproto"
	"net/url"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/toolpool/toolpool/internal/config/dialect"
	"github.com/toolpool/toolpool/internal/config/syntax"
	"github.com/toolpool/toolpool/pool"
)

func (e *entry) url(n *node) {
	if n.Empty() {
		return
	}
	e.claim("url", n)
	e.config.URL, e.config.URLs = "", nil
	for _, item := range e.items(n) {
		address := e.address(item)
		if slices.Contains(e.config.URLs, address) {
			e.fail(item, "expected each URL once")
		}
		e.config.URLs = append(e.config.URLs, address)
	}
	if len(e.config.URLs) == 1 {
		e.config.URL, e.config.URLs = e.config.URLs[0], nil
	}
}

func (e *entry) balance(n *node) {
	mode := pool.BalanceMode(strings.ToLower(e.word(n)))
	if mode != pool.BalanceLeastBusy && mode != pool.BalanceFailover {
		e.fail(n, "expected least_busy or failover")
	}
	e.config.Balance = mode
}

func (e *entry) resolveAll(n *node) {
	word := strings.ToLower(e.word(n))
	if word != "all" && word != "one" {
		e.fail(n, "expected all or one")
	}
	e.config.ResolveAll = word == "all"
}

func (r *reader) address(n *node) string {
	address := r.required(n)
	if parsed, err := url.Parse(address); err != nil || parsed.Hostname() == "" || parsed.Scheme != "http" && parsed.Scheme != "https" {
		r.fail(n, "expected a URL that starts with http:// or https://")
	}
	return address
}

func (e *entry) transport(n *node) {
	needs, transport := byURL, ""
	switch fold(e.word(n)) {
	case "", "auto":
		needs = e.reach
	case "stdio", "local":
		needs = byCommand
	case "http", "streamablehttp":
		// In VS Code, "http" also falls back to SSE.
		if e.source(n).dialect != dialect.VSCode {
			transport = "http"
		}
	case "sse":
		transport = "sse"
	case "remote":
	default:
		e.fail(n, "expected stdio, http or sse")
	}
	switch {
	case needs == e.reach:
		e.config.Transport = transport
	case e.reach == either, e.inDefaults: // A default may be meant for the other kind of server.
	case needs == byURL:
		e.fail(n, "expected stdio, since the server has a command")
	default:
		e.fail(n, "expected http or sse, since the server has a url")
	}
}

func (e *entry) headers(n *node) {
	for child := range e.fields(n) {
		if child.Kind == syntax.Null && httpguts.ValidHeaderFieldName(child.Name) {
			e.unset(child, e.config.Headers, textproto.CanonicalMIMEHeaderKey(child.Name))
		} else {
			e.header(child, child.Name, e.text(child))
		}
	}
}

func (e *entry) header(n *node, name, value string) {
	// A value that came from a file often ends in a line break.
	value = strings.TrimSpace(value)
	if !httpguts.ValidHeaderFieldName(name) {
		unnamed := *n.Parent // An invalid name often holds the secret value too, so it is not shown.
		unnamed.Line = n.Line
		e.fail(&unnamed, "expected Name: value, with only letters, digits and marks such as - in the name")
		return
	}
	if !httpguts.ValidHeaderFieldValue(value) {
		e.fail(n, "expected a value with no line break or control character")
	}
	name = textproto.CanonicalMIMEHeaderKey(name)
	e.claim("header "+name, n)
	put(&e.config.Headers, name, value)
}

func (e *entry) tls(n *node) {
	c := &e.config.TLS
	e.object(n, e.fail, keys{"ca_file": e.pemFile(&c.CAFile), "cert_file": e.pemFile(&c.CertFile), "key_file": e.pemFile(&c.KeyFile)})
	if n.HasAny("cert_file") != n.HasAny("key_file") {
		e.fail(n, "expected cert_file and key_file together")
	}
}
