package access

import (
	"crypto/x509"
	"slices"
	"strings"
)

// Credentials are what a client presented with a request.
type Credentials struct {
	// Authorization is the value of the header, or the metadata, of that name.
	Authorization string
	// Certificate is the client's certificate. Set it only if TLS has verified it.
	Certificate *x509.Certificate
	// User is the value of "toolpool-user", and Upstream that of "toolpool-credential".
	User, Upstream string
}

func (c Credentials) bearerToken() (string, bool) {
	scheme, token, found := strings.Cut(c.Authorization, " ")
	return token, found && strings.EqualFold(scheme, "bearer")
}

// certificateNames returns the names in the certificate, in the order in which they are tried.
func (c Credentials) certificateNames() []string {
	if c.Certificate == nil {
		return nil
	}
	var uris []string
	for _, uri := range c.Certificate.URIs {
		uris = append(uris, uri.String())
	}
	return slices.Concat(uris, c.Certificate.DNSNames, []string{c.Certificate.Subject.CommonName})
}
