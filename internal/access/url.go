package access

import (
	"net/netip"
	"net/url"
)

// IsSecureURL reports whether a URL is https, or else http on loopback.
func IsSecureURL(u *url.URL) bool {
	address, _ := netip.ParseAddr(u.Hostname())
	return u.Scheme == "https" && u.Hostname() != "" || u.Scheme == "http" && (address.IsLoopback() || u.Hostname() == "localhost")
}
