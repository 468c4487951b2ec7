// Package pemfile reads certificates and keys from a user's PEM files.
package pemfile

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"

	"github.com/toolpool/toolpool/internal/textfile"
)

// ReadCAs returns the certificates in a file, which must hold at least one.
func ReadCAs(path string) (*x509.CertPool, error) {
	pem, err := read(path)
	if err != nil {
		return nil, err
	}
	authorities := x509.NewCertPool()
	if !authorities.AppendCertsFromPEM(pem) {
		return nil, fmt.Errorf("%s holds no PEM certificate", path)
	}
	return authorities, nil
}

// ReadKeyPair is [tls.LoadX509KeyPair] for files that may have a byte order mark.
func ReadKeyPair(certFile, keyFile string) (tls.Certificate, error) {
	cert, err := read(certFile)
	if err != nil {
		return tls.Certificate{}, err
	}
	key, err := read(keyFile)
	if err != nil {
		return tls.Certificate{}, err
	}
	return tls.X509KeyPair(cert, key)
}

func read(path string) ([]byte, error) {
	pem, err := textfile.Read(path)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return pem, nil
}
