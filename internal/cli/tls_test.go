package cli

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/toolpool/toolpool/internal/testing/long"
)

// identity is a certificate and its key, in files.
type identity struct{ cert, key string }

// selfSigned makes an identity that is its own authority.
func selfSigned(t *testing.T, name string) identity {
	t.Helper()
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	must(t, err)
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: name}, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
		NotAfter: time.Now().Add(time.Hour), IsCA: true, BasicConstraintsValid: true,
	}
	cert, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	must(t, err)
	private, err := x509.MarshalPKCS8PrivateKey(key)
	must(t, err)
	save := func(kind string, der []byte) string {
		return write(t, filepath.Join(t.TempDir(), name+".pem"), string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der})))
	}
	return identity{save("CERTIFICATE", cert), save("PRIVATE KEY", private)}
}

func TestTLSWithRotation(t *testing.T) {
	long.Test(t)
	t.Parallel()
	first, second := selfSigned(t, "first"), selfSigned(t, "second")
	agent, nextAgent := selfSigned(t, "agent"), selfSigned(t, "agent")
	dir := t.TempDir()
	install := func(from, name string) string {
		content, err := os.ReadFile(from)
		must(t, err)
		must(t, os.Rename(write(t, filepath.Join(dir, "new"), string(content)), filepath.Join(dir, name)))
		return quoted(filepath.Join(dir, name))
	}
	const token = "the-token-of-the-operator"
	s := serve(t, "--demo", "--config", configFile(t,
		"tls:",
		"  cert_file: "+install(first.cert, "cert"),
		"  key_file: "+install(first.key, "key"),
		"  client_ca_file: "+install(agent.cert, "ca"),
		"callers: {ops: {token: "+token+"}, agent: {client_cert_name: agent}}"))
	tokenFile := filepath.Join(dir, "token")
	must(t, os.WriteFile(tokenFile, []byte(inUTF16(t, token+"\r\n")), 0o600))
	withToken := func(trusted identity) *process {
		return s.run("status", "--tls-ca", trusted.cert, "--token-file", tokenFile)
	}
	withCert := func(trusted, own identity) *process {
		return s.run("status", "--tls-ca", trusted.cert, "--tls-cert", own.cert, "--tls-key", own.key)
	}

	withToken(first).exits(0).prints(`^demo `)
	withCert(first, agent).exits(0).prints(`^demo `)
	withCert(first, nextAgent).exits(exitFailed)
	s.run("status", "--tls-ca", first.cert, "--json").exits(exitFailed).prints(`UNAUTHENTICATED`)
	s.run("status", "--token-file", tokenFile).exits(exitFailed).says(`--tls`)
	s.run("status", "--tls", "--token-file", tokenFile).exits(exitFailed).says(`certificate`, `^Give --addr a name .* --tls-ca`)

	install(second.cert, "cert")
	withToken(first).exits(0)
	s.stderr.await(t, `level=WARN .*the earlier ones stay`)

	install(second.key, "key")
	withToken(second).exits(0)
	withToken(first).exits(exitFailed).says(`certificate`)

	install(nextAgent.cert, "ca")
	withCert(second, nextAgent).exits(0)
	withCert(second, agent).exits(exitFailed)
}

func TestPEMFilesSavedOnWindows(t *testing.T) {
	t.Parallel()
	own := selfSigned(t, "agent")
	for _, path := range []string{own.cert, own.key} {
		content, err := os.ReadFile(path)
		must(t, err)
		must(t, os.WriteFile(path, []byte(inUTF16(t, string(content))), 0o600))
	}
	s := serve(t, "--demo", "--config", configFile(t,
		"tls: {cert_file: "+quoted(own.cert)+", key_file: "+quoted(own.key)+", client_ca_file: "+quoted(own.cert)+"}",
		"callers: {agent: {client_cert_name: agent}}"))
	s.run("status", "--tls-ca", own.cert, "--tls-cert", own.cert, "--tls-key", own.key).exits(0).prints(`^demo `)
}
