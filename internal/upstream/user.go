package upstream

import (
	"context"
	"net/http"
	"os/exec"

	"github.com/toolpool/toolpool/internal/upstream/auth"
)

// ForUser returns a dialer for the sessions of host.User. It shares this one's connections,
// and its credentials unless they are of a kind that each user has. It does no I/O.
func (d *Dialer) ForUser(host Host, supplied *auth.Supplied) (_ *Dialer, err error) {
	own := &Dialer{cfg: d.cfg, host: host, roots: d.roots}
	own.unplaced.Interval = d.unplaced.Interval
	if d.endpoint == nil {
		return own, nil
	}
	own.endpoint = new(*d.endpoint)
	switch d.cfg.Auth.Kind {
	case "caller":
		// A user can call any text a token, which must not mask it for the others.
		own.endpoint.credentials, own.endpoint.redactor = supplied, host.Redactor
	case "oauth":
		err = own.endpoint.setCredentials(&d.cfg, &host)
	}
	return own, err
}

// Check returns why no user could reach the server now, or nil. It sends no token and
// starts no child, so what it finds is nobody's own. Any refusal shows that the server is there.
func (d *Dialer) Check(ctx context.Context) *Reply {
	if d.endpoint == nil {
		if _, err := exec.LookPath(findCommand(&d.cfg)); err != nil {
			return misconfigured("could not be started with the command %q: %v", d.cfg.Command, err)
		}
		return nil
	}
	anonymous := *d.endpoint
	anonymous.credentials = nil
	anonymous.transport.acquire()
	defer anonymous.transport.release()
	response, failed := anonymous.do(ctx, httpRequest{
		method: http.MethodPost, url: anonymous.url, cookies: &cookies{},
		header: http.Header{"Accept": acceptBoth, "Content-Type": jsonType}, body: []byte(`{"jsonrpc":"2.0","id":1,"method":"ping"}`),
	})
	if failed == nil {
		_ = response.Body.Close()
		return nil
	}
	switch failed.HTTPStatus {
	case 0, http.StatusBadGateway, http.StatusServiceUnavailable, http.StatusGatewayTimeout:
		return failed
	default:
		return nil
	}
}
