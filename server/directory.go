package server

import (
	"context"
	"crypto/sha256"
	"crypto/subtle"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/grpc-ecosystem/go-grpc-middleware/v2/interceptors/auth"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/peer"

	"github.com/toolpool/toolpool/classify"
)

// directory is one set of callers. It never changes; it is replaced.
type directory struct {
	byName     map[string]*caller
	byCertName map[string]*caller
	tokens     []tokenHolder

	// current ends when the directory is replaced.
	current context.Context
	retire  context.CancelFunc
}

// tokenHolder has a digest, so that comparing takes as long for any token.
type tokenHolder struct {
	digest [sha256.Size]byte
	caller *caller
}

func newDirectory(callers []Caller, hasTLS bool) (*directory, error) {
	d := &directory{byName: map[string]*caller{}, byCertName: map[string]*caller{}}
	for _, c := range callers {
		if err := d.add(c, hasTLS); err != nil {
			return nil, fmt.Errorf("caller %q: %w", c.Name, err)
		}
	}
	d.current, d.retire = context.WithCancel(context.Background())
	return d, nil
}

func (d *directory) add(c Caller, hasTLS bool) error {
	switch {
	case c.Name == "" || d.byName[c.Name] != nil:
		return errors.New("each caller needs a name of its own")
	case (c.Token == "") == (c.ClientCertName == ""):
		return errors.New("set either a token or a client certificate name")
	case c.ClientCertName != "" && !hasTLS:
		return errors.New("a client certificate needs TLS")
	case d.byCertName[c.ClientCertName] != nil || d.byToken(c.Token) != nil:
		return errors.New("another caller has the same token or client certificate name")
	case c.RatePerSecond < 0 || math.IsNaN(c.RatePerSecond) || math.IsInf(c.RatePerSecond, 0) || c.RateBurst < 0:
		return errors.New("a rate limit must be a positive number")
	}
	grants, err := parseGrants(c.Tools)
	if err != nil {
		return err
	}
	if c.RateBurst == 0 {
		c.RateBurst = int(min(math.Ceil(c.RatePerSecond), math.MaxInt32))
	}
	added := &caller{Caller: c, grants: grants}
	d.byName[c.Name] = added
	if c.Token != "" {
		d.tokens = append(d.tokens, tokenHolder{sha256.Sum256([]byte(c.Token)), added})
	} else {
		d.byCertName[c.ClientCertName] = added
	}
	return nil
}

// open reports whether everyone is let in.
func (d *directory) open() bool { return len(d.byName) == 0 }

// identify returns who made an RPC. A token, if there is one, decides.
func (d *directory) identify(ctx context.Context) (*caller, error) {
	if d.open() {
		return anyone, nil
	}
	if token, err := auth.AuthFromMD(ctx, "bearer"); err == nil {
		if c := d.byToken(token); c != nil {
			return c, nil
		}
		return nil, refusal(classify.Unauthenticated, "The bearer token belongs to no caller.")
	}
	for _, name := range certificateNames(ctx) {
		if c := d.byCertName[name]; c != nil {
			return c, nil
		}
	}
	return nil, refusal(classify.Unauthenticated,
		`The request has neither the metadata "authorization: Bearer TOKEN" nor a caller's client certificate.`)
}

func (d *directory) byToken(token string) (found *caller) {
	digest := sha256.Sum256([]byte(token))
	for _, holder := range d.tokens {
		if subtle.ConstantTimeCompare(digest[:], holder.digest[:]) == 1 {
			found = holder.caller
		}
	}
	return found
}

// certificateNames returns the names in the client's certificate, if it was verified.
func certificateNames(ctx context.Context) []string {
	client, ok := peer.FromContext(ctx)
	if !ok {
		return nil
	}
	info, _ := client.AuthInfo.(credentials.TLSInfo)
	if len(info.State.VerifiedChains) == 0 {
		return nil
	}
	leaf := info.State.VerifiedChains[0][0]
	var uris []string
	for _, uri := range leaf.URIs {
		uris = append(uris, uri.String())
	}
	return slices.Concat(uris, leaf.DNSNames, []string{leaf.Subject.CommonName})
}

type callerKey struct{}

// callerOf returns who the interceptors found to have made an RPC.
func callerOf(ctx context.Context) *caller {
	if c, ok := ctx.Value(callerKey{}).(*caller); ok {
		return c
	}
	return anyone
}
