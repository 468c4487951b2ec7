// Package access answers two questions for every front: who made a request, and
// what may they use. It knows no front.
package access

// Caller is one client that may use the service. Set Token, ClientCertName or JWT.
type Caller struct {
	// Name scopes the caller's keys, private sessions and budgets.
	Name string
	// Token is expected in the metadata "authorization: Bearer TOKEN".
	Token string
	// ClientCertName is the common name, or a DNS or URI name, of a verified
	// client certificate.
	ClientCertName string
	// JWT lets in the users of a token issuer. The first caller that a token fits wins.
	JWT *JWT
	// Tools holds globs of the form "server/tool". "server/*" also grants the
	// server's resources and prompts. Nil grants everything unless Restricted is
	// set, and empty grants nothing.
	Tools []string
	// Restricted limits the caller to Tools even if that is nil. Set it wherever
	// Tools is computed, so that an empty outcome does not grant everything.
	Restricted bool
	// Admin grants AdminService and the servers' stderr.
	Admin bool
	// Approves lets the caller read and decide others' calls that wait for approval, within Tools.
	Approves bool
	// ActsForUsers lets the caller name an end user in the metadata "toolpool-user".
	ActsForUsers bool
	// RatePerSecond, if set, limits the caller's requests. RateBurst of them may
	// come at once; its default is one second's worth.
	RatePerSecond float64
	RateBurst     int
	// MaxInFlight, if set, limits the calls that the caller has open at once in this process.
	MaxInFlight int
}
