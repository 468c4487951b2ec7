package server

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"net/url"
	"strconv"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"

	pb "github.com/toolpool/toolpool/gen/toolpool/v1"
)

// trustedCertificate signs itself, and is added to roots.
func trustedCertificate(t *testing.T, roots *x509.CertPool, template *x509.Certificate) []tls.Certificate {
	public, private, err := ed25519.GenerateKey(nil)
	if err != nil {
		t.Fatal(err)
	}
	template.NotAfter = time.Now().Add(time.Hour)
	der := must(x509.CreateCertificate(rand.Reader, template, template, public, private))(t)
	roots.AddCert(must(x509.ParseCertificate(der))(t))
	return []tls.Certificate{{Certificate: [][]byte{der}, PrivateKey: private}}
}

func TestClientCertificatesNameCallers(t *testing.T) {
	t.Parallel()
	roots := x509.NewCertPool()
	own := trustedCertificate(t, roots, &x509.Certificate{DNSNames: []string{"toolpool.test"}})
	named := map[string][]tls.Certificate{
		"agent":               trustedCertificate(t, roots, &x509.Certificate{Subject: pkix.Name{CommonName: "agent"}}),
		"agent.test":          trustedCertificate(t, roots, &x509.Certificate{DNSNames: []string{"agent.test"}}),
		"spiffe://test/agent": trustedCertificate(t, roots, &x509.Certificate{URIs: []*url.URL{{Scheme: "spiffe", Host: "test", Path: "/agent"}}}),
	}
	callers := []Caller{tokenCaller("bearer", "b/*")}
	for name := range named {
		callers = append(callers, Caller{Name: name, ClientCertName: name, Tools: []string{"b/*"}})
	}
	serve := func(auth tls.ClientAuthType) *fixture {
		config := &tls.Config{Certificates: own, ClientAuth: auth}
		if auth == tls.VerifyClientCertIfGiven {
			config.ClientCAs = roots
		}
		return start(t, Options{Callers: callers, TLS: config})
	}
	client := func(f *fixture, certificate []tls.Certificate) pb.ToolServiceClient {
		config := &tls.Config{RootCAs: roots, ServerName: "toolpool.test", Certificates: certificate}
		return pb.NewToolServiceClient(f.dial(grpc.WithTransportCredentials(credentials.NewTLS(config))))
	}

	f := serve(tls.VerifyClientCertIfGiven)
	for name, certificate := range named { // A denial names the caller.
		wantFailure(t, errorOf(client(f, certificate).CallTool(f.ctx, callOf("echo"))), codes.PermissionDenied, "PERMISSION_DENIED", strconv.Quote(name))
	}
	must(client(f, named["agent"]).CallTool(f.ctx, &pb.CallToolRequest{Server: "b", Tool: "echo"}))(t)
	wantFailure(t, errorOf(client(f, named["agent"]).CallTool(f.as("bearer"), callOf("echo"))), codes.PermissionDenied, "PERMISSION_DENIED", "bearer")
	wantFailure(t, errorOf(client(f, named["agent"]).CallTool(f.as("nobody"), callOf("echo"))), codes.Unauthenticated, "UNAUTHENTICATED")
	for _, certificate := range [][]tls.Certificate{nil, own} {
		wantFailure(t, errorOf(client(f, certificate).CallTool(f.ctx, callOf("echo"))), codes.Unauthenticated, "UNAUTHENTICATED")
	}

	unverified := serve(tls.RequestClientCert)
	wantFailure(t, errorOf(client(unverified, named["agent"]).CallTool(f.ctx, callOf("echo"))), codes.Unauthenticated, "UNAUTHENTICATED")
}
