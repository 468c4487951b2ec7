package servers_test

import (
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"sync"
	"testing"
)

// writeCertificate borrows the one that httptest has for 127.0.0.1.
func writeCertificate(t *testing.T, dir string) {
	server := httptest.NewTLSServer(nil)
	defer server.Close()
	key, err := x509.MarshalPKCS8PrivateKey(server.TLS.Certificates[0].PrivateKey)
	must(t, err)
	must(t, os.WriteFile(filepath.Join(dir, "key.pem"), pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key}), 0o600))
	must(t, os.WriteFile(filepath.Join(dir, "cert.pem"), pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}), 0o600))
}

// nginx sends GOAWAY after each 50 requests, and drops the streams that cross it.
func TestNginxRetiresHTTP2Connections(t *testing.T) {
	t.Parallel()
	const callers, callsEach, perConnection = 16, 100, 50
	server := newTill()
	dir := t.TempDir()
	writeCertificate(t, dir)
	addr := nginx(t, dir, fmt.Sprintf(`
		upstream till { server %s; keepalive 32; }
		server {
		  listen ADDRESS ssl http2;
		  ssl_certificate cert.pem;
		  ssl_certificate_key key.pem;
		  keepalive_requests %d;
		  location / { proxy_pass http://till; }
		}`, listen(t, server.handler(false)), perConnection))
	c := serve(t, at("https://"+addr), map[string]any{"tls": map[string]string{"ca_file": filepath.Join(dir, "cert.pem")}})

	var load sync.WaitGroup
	for caller := range callers {
		load.Go(func() {
			for i := range callsEach {
				order := fmt.Sprintf(`{"order":%d}`, caller*callsEach+i)
				if result, err := c.Tools.CallTool(c.ctx, request("charge", order)); err != nil || text(result) != order {
					t.Errorf("%s: got %v, %v", order, result, err)
				}
			}
		})
	}
	load.Wait()

	charged := server.charged()
	for order, runs := range charged {
		equal(t, "runs of "+order, runs, 1)
	}
	equal(t, "orders", len(charged), callers*callsEach)
	status := c.server()
	equal(t, "strikes", status.Breaker.ConsecutiveFailures, 0)
	equal(t, "sessions", len(status.Sessions), 1)
	equal(t, "generation", status.Sessions[0].Generation, 1)

	log, err := os.ReadFile(filepath.Join(dir, "access.log"))
	must(t, err)
	connections := map[string]bool{}
	for _, connection := range regexp.MustCompile(`HTTP/2.0 on connection \d+`).FindAllString(string(log), -1) {
		connections[connection] = true
	}
	equal(t, "nginx retired its HTTP/2 connections", len(connections) >= callers*callsEach/perConnection, true)
}
