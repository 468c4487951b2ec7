package auth

import (
	"bytes"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/golang-jwt/jwt/v5"

	"github.com/toolpool/toolpool/internal/textfile"
)

const (
	maxKeyBytes       = 64 << 10
	assertionLifetime = 5 * time.Minute
)

// signAssertion makes the JWT by which a client proves itself (RFC 7523). It
// reads the key each time, so that the key can be rotated.
func signAssertion(keyFile, clientID string, to *authority) (string, error) {
	pem, err := readFile(keyFile, maxKeyBytes)
	if err != nil {
		return "", err
	}
	if pem, err = textfile.Decode(pem); err != nil {
		return "", err
	}
	key, algorithms, err := parseKey(pem)
	if err != nil {
		return "", err
	}
	accepted := to.TokenEndpointAuthSigningAlgValuesSupported
	at := slices.IndexFunc(algorithms, func(name string) bool { return len(accepted) == 0 || slices.Contains(accepted, name) })
	if at < 0 {
		return "", fmt.Errorf("the key signs with %s, and the issuer accepts %s", algorithms[0], quote(fmt.Sprint(accepted)))
	}
	now := time.Now()
	return jwt.NewWithClaims(jwt.GetSigningMethod(algorithms[at]), jwt.MapClaims{
		"iss": clientID, "sub": clientID, "aud": to.Issuer, "jti": rand.Text(),
		"iat": now.Unix(), "exp": now.Add(assertionLifetime).Unix(),
	}).SignedString(key)
}

func parseKey(pem []byte) (key any, algorithms []string, err error) {
	if key, err := jwt.ParseRSAPrivateKeyFromPEM(pem); err == nil {
		return key, []string{"RS256", "PS256", "RS384", "PS384", "RS512", "PS512"}, nil
	}
	if key, err := jwt.ParseEdPrivateKeyFromPEM(pem); err == nil {
		return key, []string{"EdDSA"}, nil
	}
	// "openssl ecparam -genkey" puts the curve in a block before the key.
	if _, rest, ok := bytes.Cut(pem, []byte("-----END EC PARAMETERS-----")); ok {
		pem = rest
	}
	if key, err := jwt.ParseECPrivateKeyFromPEM(pem); err == nil {
		if name, ok := map[int]string{256: "ES256", 384: "ES384", 521: "ES512"}[key.Params().BitSize]; ok {
			return key, []string{name}, nil
		}
	}
	return nil, nil, errors.New("not an unencrypted RSA, ECDSA or Ed25519 private key in PEM form")
}
