package upstream

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/toolpool/toolpool/internal/pemfile"
)

// streamWindow is how much of a response HTTP/2 buffers while its reader waits for room.
const streamWindow = 1 << 20

// DialFunc opens a network connection.
type DialFunc func(ctx context.Context, network, address string) (net.Conn, error)

var errTLSFiles = errors.New("its TLS files are unusable")

// sharedTransport is the connection pool of one server. It is built on first
// use and dropped with the last session, so rotated TLS files are read again.
type sharedTransport struct {
	cfg  Config
	dial DialFunc
	// address, if set, stands for host. See [Host.Address].
	host    string
	address func(context.Context) (string, error)
	current atomic.Pointer[http.Transport]

	mu    sync.Mutex
	users int
	// hangUp closes the connections of current.
	hangUp context.CancelFunc
}

func (t *sharedTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	transport := t.current.Load()
	if transport == nil {
		var err error
		if transport, err = t.build(); err != nil {
			return nil, fmt.Errorf("%w: %w", errTLSFiles, err)
		}
	}
	return transport.RoundTrip(request)
}

func (t *sharedTransport) acquire() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.users++
}

func (t *sharedTransport) release() {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.users--; t.users > 0 {
		return
	}
	if transport := t.current.Swap(nil); transport != nil {
		transport.CloseIdleConnections()
		// That misses an HTTP/2 connection that is still being made, or whose last stream is being reset.
		t.hangUp()
	}
}

// borrower sends requests that belong to no session, such as those for tokens. Each
// counts as a user until its response is closed, so that no session's end cuts it off.
type borrower struct{ transport *sharedTransport }

func (b borrower) RoundTrip(request *http.Request) (*http.Response, error) {
	b.transport.acquire()
	response, err := b.transport.RoundTrip(request)
	if err != nil {
		b.transport.release()
		return nil, err
	}
	response.Body = borrowedBody{response.Body, sync.OnceFunc(b.transport.release)}
	return response, nil
}

type borrowedBody struct {
	io.ReadCloser
	release func()
}

func (b borrowedBody) Close() error {
	defer b.release()
	return b.ReadCloser.Close()
}

// closedWith makes the connections of dial end with life at the latest.
func closedWith(life context.Context, dial DialFunc) DialFunc {
	return func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := dial(ctx, network, address)
		if err != nil {
			return nil, err
		}
		return &boundConn{conn, context.AfterFunc(life, func() { _ = conn.Close() })}, nil
	}
}

type boundConn struct {
	net.Conn
	unbind func() bool
}

func (c *boundConn) Close() error {
	c.unbind()
	return c.Conn.Close()
}

func (t *sharedTransport) build() (*http.Transport, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if transport := t.current.Load(); transport != nil {
		return transport, nil
	}
	tlsConfig, err := loadTLS(&t.cfg)
	if err != nil {
		return nil, err
	}
	transport := &http.Transport{
		DialContext:         t.dial,
		TLSClientConfig:     tlsConfig,
		TLSHandshakeTimeout: 30 * time.Second,
		ForceAttemptHTTP2:   true,
		HTTP2:               &http.HTTP2Config{SendPingTimeout: 30 * time.Second, MaxReceiveBufferPerStream: streamWindow},
		MaxIdleConnsPerHost: 1024,
		// A request that crosses the server's closing of an idle connection may
		// have run, as far as we can tell. So close first: Node and uvicorn wait
		// 5 s, and the proxies that end TLS usually 60 s.
		IdleConnTimeout:        4 * time.Second,
		DisableCompression:     true,
		MaxResponseHeaderBytes: 1 << 20,
		// Half the default, for each server holds connections. Long bodies bypass these.
		ReadBufferSize:  2 << 10,
		WriteBufferSize: 2 << 10,
	}
	if strings.HasPrefix(strings.ToLower(t.cfg.URL), "https:") {
		transport.IdleConnTimeout, transport.DisableCompression = 50*time.Second, false
	}
	if t.dial == nil {
		transport.Proxy = http.ProxyFromEnvironment
		transport.DialContext = (&net.Dialer{Timeout: 30 * time.Second}).DialContext
	}
	if t.address != nil {
		t.pinAddress(transport)
	}
	var life context.Context
	life, t.hangUp = context.WithCancel(context.Background())
	transport.DialContext = closedWith(life, transport.DialContext)
	t.current.Store(transport)
	return transport, nil
}

// pinAddress leaves other hosts, such as an authorization server, as they are. A proxy
// would look the name up itself, so the server's host gets none.
func (t *sharedTransport) pinAddress(transport *http.Transport) {
	dial, proxy := transport.DialContext, transport.Proxy
	transport.Proxy = func(request *http.Request) (*url.URL, error) {
		if proxy == nil || strings.EqualFold(request.URL.Hostname(), t.host) {
			return nil, nil
		}
		return proxy(request)
	}
	transport.DialContext = func(ctx context.Context, network, target string) (net.Conn, error) {
		if host, port, _ := net.SplitHostPort(target); strings.EqualFold(host, t.host) {
			address, err := t.address(ctx)
			if err != nil {
				return nil, err
			}
			target = net.JoinHostPort(address, port)
		}
		return dial(ctx, network, target)
	}
}

func loadTLS(cfg *Config) (*tls.Config, error) {
	config := &tls.Config{MinVersion: tls.VersionTLS12}
	if cfg.CAFile != "" {
		authorities, err := pemfile.ReadCAs(cfg.CAFile)
		if err != nil {
			return nil, err
		}
		config.RootCAs = authorities
	}
	if cfg.CertFile == "" {
		return config, nil
	}
	config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) {
		certificate, err := pemfile.ReadKeyPair(cfg.CertFile, cfg.KeyFile)
		return &certificate, err
	}
	_, err := config.GetClientCertificate(nil)
	return config, err
}
