// Package sealtest has keys for the tests of store_key.
package sealtest

import (
	"strings"
	"testing"

	"github.com/toolpool/toolpool/internal/seal"
)

// Old has sealed the golden files, so it may never change.
const (
	Old = "AW+qbfi9fmorcVYZy6sL3pBYd1NFPj6QceIH0/7FlAM="
	New = "fn8VDeogEZT2bZV0jpeWytxgTIvZcm6f/Ht6nOK03M8="
)

// Keys parses a list that has to be valid.
func Keys(t testing.TB, list ...string) seal.Keys {
	t.Helper()
	keys, err := seal.Parse(strings.Join(list, ","))
	if err != nil {
		t.Fatal(err)
	}
	return keys
}
