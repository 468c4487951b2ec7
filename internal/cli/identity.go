package cli

import (
	"context"
	"os"

	"github.com/toolpool/toolpool/internal/access"
)

// optionalText is a flag that tells an empty value from none. It has one element at most.
type optionalText []string

func (o *optionalText) Set(value string) error { *o = optionalText{value}; return nil }
func (*optionalText) String() string           { return "" }
func (*optionalText) Type() string             { return "string" }

// endUser returns the user for whom the command acts, and that user's token for a server. Both may be empty.
func (f *clientFlags) endUser() (access.Credentials, error) {
	user := f.user
	if user == nil {
		user = fromEnvironment("TOOLPOOL_USER")
	}
	presented := access.ReadCredentials(nil, user, fromEnvironment("TOOLPOOL_CREDENTIAL"))
	return presented, presented.Malformed()
}

func fromEnvironment(name string) optionalText {
	if value := os.Getenv(name); value != "" {
		return optionalText{value}
	}
	return nil
}

// rpcMetadata goes with every RPC. It does not require TLS, because loopback, a Unix
// socket or a service mesh may keep the connection private.
type rpcMetadata map[string]string

func newRPCMetadata(token string, user access.Credentials) rpcMetadata {
	metadata := rpcMetadata{}
	if token != "" {
		metadata["authorization"] = "Bearer " + token
	}
	if user.User != "" {
		metadata[access.UserHeader] = user.User
	}
	if user.Upstream != "" {
		metadata[access.CredentialHeader] = user.Upstream
	}
	return metadata
}

func (m rpcMetadata) GetRequestMetadata(context.Context, ...string) (map[string]string, error) {
	return m, nil
}

func (rpcMetadata) RequireTransportSecurity() bool { return false }
