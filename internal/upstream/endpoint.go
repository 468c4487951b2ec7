package upstream

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/toolpool/toolpool/classify"
	"github.com/toolpool/toolpool/internal/upstream/auth"
)

const (
	maxRedirects  = 5
	maxErrorBody  = 64 << 10
	maxRetryAfter = 24 * time.Hour
)

// endpoint makes the HTTP requests of all sessions to one server.
type endpoint struct {
	url         *url.URL
	header      http.Header
	transport   *sharedTransport
	credentials auth.Source // nil if there are none
}

func newEndpoint(cfg Config, host Host) (*endpoint, error) {
	address, err := url.Parse(cfg.URL)
	if err != nil || address.Host == "" || address.Scheme != "http" && address.Scheme != "https" {
		return nil, errors.New("its URL is not an http or https URL") // The parser's error would quote it.
	}
	e := &endpoint{
		url:       address,
		header:    http.Header{"User-Agent": {"toolpool/" + host.Version}},
		transport: &sharedTransport{cfg: cfg, dial: host.Dial},
	}
	if user := address.User; user != nil {
		password, _ := user.Password()
		(&http.Request{Header: e.header}).SetBasicAuth(user.Username(), password)
		address.User = nil
	}
	for name, value := range cfg.Headers {
		e.header.Set(name, value)
	}
	if cfg.Auth.Kind != "" {
		e.credentials, err = auth.New(cfg.Auth, auth.Env{
			Server: cfg.Name, URL: address.String(), Transport: e.transport,
			Vault: host.Vault, Mask: host.Redactor.Learn, Logger: host.Logger,
		})
	}
	return e, err
}

// httpRequest is one HTTP request. Its header is consumed.
type httpRequest struct {
	method string
	url    *url.URL
	header http.Header
	body   []byte
	// id is that of the JSON-RPC request in body, if any.
	id int64
	// answerLimit is set if a 400 may carry the answer, and bounds its size.
	answerLimit int
}

// do returns a response with a 2xx status, or else the evidence of the failure.
// It follows no redirect and never sends a request twice.
func (e *endpoint) do(ctx context.Context, r httpRequest) (*http.Response, *Reply) {
	for name, values := range e.header {
		if _, ours := r.header[name]; !ours {
			r.header[name] = values
		}
	}
	var token string
	if e.credentials != nil {
		var err error
		if token, err = e.credentials.Token(ctx); err != nil {
			failed := withoutCredentials(ctx, err)
			return nil, &failed
		}
		if token != "" {
			r.header["Authorization"] = []string{"Bearer " + token}
		}
	}

	var connected, wrote atomic.Bool
	trace := &httptrace.ClientTrace{
		GotConn:      func(httptrace.GotConnInfo) { connected.Store(true) },
		WroteHeaders: func() { wrote.Store(true) },
	}
	// Without GetBody, net/http cannot send a body again by itself.
	request := &http.Request{Method: r.method, URL: r.url, Header: r.header, Host: r.header.Get("Host")}
	if r.body != nil {
		request.Body, request.ContentLength = io.NopCloser(bytes.NewReader(r.body)), int64(len(r.body))
	}
	response, err := e.transport.RoundTrip(request.WithContext(httptrace.WithClientTrace(ctx, trace)))
	var failed Reply
	switch {
	case err == nil && response.StatusCode < 300:
		return response, nil
	case err == nil:
		failed = refusal(ctx, response, &r)
		failed.token = token
	case wrote.Load() || connected.Load() && ctx.Err() != nil: // A cancelled request may still be on its way.
		failed = broken(ctx, true, fmt.Sprintf("dropped the connection: %v", err))
	default:
		failed = broken(ctx, false, fmt.Sprintf("cannot be reached: %v", err))
		failed.Misconfigured = errors.Is(err, errTLSFiles)
	}
	return nil, &failed
}

// follow is do for a request that opens a session. It runs no tool, so it may
// follow redirects, but only within the origin that the headers are meant for.
func (e *endpoint) follow(ctx context.Context, r httpRequest) (*http.Response, *Reply) {
	for hops := 0; ; hops++ {
		attempt := r
		attempt.header = r.header.Clone()
		response, failed := e.do(ctx, attempt)
		if failed == nil || failed.location == nil || hops == maxRedirects {
			return response, failed
		}
		if !sameOrigin(failed.location, e.url) {
			failed.Detail += ", a redirect to another origin, which is not followed"
			return nil, failed
		}
		r.url = failed.location
	}
}

func sameOrigin(a, b *url.URL) bool { return auth.Origin(a) == auth.Origin(b) }

// refusal reads and closes a response whose status is not a success.
func refusal(ctx context.Context, response *http.Response, r *httpRequest) Reply {
	defer response.Body.Close()
	status := response.StatusCode
	var body []byte
	if status == http.StatusBadRequest && r.answerLimit > 0 {
		// Only the whole body tells an answer from a refusal.
		var err error
		if body, err = io.ReadAll(io.LimitReader(response.Body, int64(r.answerLimit)+1)); err != nil {
			return broken(ctx, true, fmt.Sprintf("dropped the connection: %v", err))
		}
		if len(body) > r.answerLimit {
			return oversize(len(body), r.answerLimit)
		}
	} else {
		body, _ = io.ReadAll(io.LimitReader(response.Body, maxErrorBody)) // The status is evidence enough.
	}
	reply := Reply{
		Evidence:   classify.Evidence{End: classify.ErrorReply, Written: true, HTTPStatus: status, HTTPBody: string(body[:min(len(body), maxErrorBody)])},
		Detail:     strings.TrimSpace(fmt.Sprintf("sent HTTP %d %s", status, http.StatusText(status))),
		RetryAfter: parseRetryAfter(response.Header.Get("Retry-After")),
		challenge:  response.Header.Values("WWW-Authenticate"),
	}
	if m, ok := parseMessage(body); ok && m.err != nil {
		inBody := m.reply(r.id)
		reply.Error, reply.ErrorHasID = inBody.Error, inBody.ErrorHasID
		reply.Detail += fmt.Sprintf(" with JSON-RPC error %d: %s", reply.Error.Code, reply.Error.Message)
	}
	if status < 400 {
		reply.location, _ = response.Location()
	}
	return reply
}

func parseRetryAfter(value string) time.Duration {
	var wait time.Duration
	if seconds, err := strconv.ParseUint(value, 10, 32); err == nil {
		wait = time.Duration(seconds) * time.Second
	} else if at, err := http.ParseTime(value); err == nil {
		wait = time.Until(at)
	}
	return min(max(wait, 0), maxRetryAfter)
}

func mediaType(response *http.Response) string {
	kind, _, _ := strings.Cut(response.Header.Get("Content-Type"), ";")
	return strings.ToLower(strings.TrimSpace(kind))
}

// discard closes a body after reading enough of it to keep its connection.
func discard(response *http.Response) {
	_, _ = io.CopyN(io.Discard, response.Body, maxErrorBody)
	_ = response.Body.Close()
}
