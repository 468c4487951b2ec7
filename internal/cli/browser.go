package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"time"

	"github.com/toolpool/toolpool/internal/upstream/auth"
)

// callback is where a browser is sent at the end of a login.
type callback struct {
	uri   string
	state string
	// listener and visits are nil if uri is not on this machine.
	listener net.Listener
	visits   chan string
	web      http.Server
}

func listenForCallback(redirectURI string) (*callback, error) {
	uri, err := url.Parse(redirectURI)
	if err != nil || uri.Scheme == "" && redirectURI != "" {
		return nil, fmt.Errorf("%q is not a URI", redirectURI)
	}
	if uri.Scheme != "http" || (uri.Hostname() != "localhost" && !net.ParseIP(uri.Hostname()).IsLoopback()) {
		return &callback{uri: redirectURI}, nil
	}
	listener, err := listenOn(uri)
	if err != nil {
		return nil, err
	}
	if uri.Port() == "0" {
		_, port, _ := net.SplitHostPort(listener.Addr().String())
		uri.Host = net.JoinHostPort(uri.Hostname(), port)
	}
	return &callback{uri: uri.String(), listener: listener, visits: make(chan string, 1)}, nil
}

// listenOn prefers, as any free port, the one that users' clients are registered with.
func listenOn(uri *url.URL) (net.Listener, error) {
	if registered, err := url.Parse(auth.LoopbackRedirect); err == nil && uri.Port() == "0" {
		if listener, err := net.Listen("tcp", net.JoinHostPort(uri.Hostname(), registered.Port())); err == nil {
			return listener, nil
		}
	}
	return net.Listen("tcp", net.JoinHostPort(uri.Hostname(), cmp.Or(uri.Port(), "80")))
}

// serve waits for the browser to return with this OAuth state. It ignores other
// requests.
func (c *callback) serve(state string) {
	c.state = state
	if c.listener == nil {
		return
	}
	c.web.ReadTimeout = 10 * time.Second
	c.web.Handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !c.ends(r.URL) {
			http.Error(w, "This is not the login that toolpool is waiting for.", http.StatusBadRequest)
			return
		}
		fmt.Fprintln(w, "toolpool has the answer. Close this page; the terminal shows how the login went.")
		base, _, _ := strings.Cut(c.uri, "?")
		select {
		case c.visits <- base + "?" + r.URL.RawQuery:
		default:
		}
	})
	go func() { _ = c.web.Serve(c.listener) }()
}

// ends reports whether address carries the outcome of this login.
func (c *callback) ends(address *url.URL) bool {
	query := address.Query()
	return query.Get("state") == c.state && (query.Has("code") || query.Has("error"))
}

// close gives the browser a moment to get its page.
func (c *callback) close() {
	if c.listener != nil {
		ctx, cancel := context.WithTimeout(context.Background(), time.Second)
		defer cancel()
		_ = c.web.Shutdown(ctx)
		_ = c.listener.Close()
	}
}

// openBrowser does not wait for the browser, which may run for days.
func openBrowser(address string) error {
	var command []string
	switch browsers := filepath.SplitList(os.Getenv("BROWSER")); {
	case len(browsers) > 0:
		command = browsers[:1]
	case runtime.GOOS == "darwin":
		command = []string{"open"}
	case runtime.GOOS == "windows":
		command = []string{"rundll32", "url.dll,FileProtocolHandler"}
	case os.Getenv("DISPLAY") != "" || os.Getenv("WAYLAND_DISPLAY") != "":
		command = []string{"xdg-open"}
	default:
		return errors.New("this machine has no display")
	}
	return exec.Command(command[0], append(command[1:], address)...).Start()
}
