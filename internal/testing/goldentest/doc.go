// Package goldentest opens store records and a token file that a release wrote.
// It uses only the pool's public API, so it also guards how the names of records
// and the fingerprints of requests are derived.
//
// Each folder of testdata is named for its release and never changes. To add
// one, copy internal/testing into a checkout of the release, and run there:
//
//	go test -tags valkey ./internal/testing/goldentest -write testdata/NAME
package goldentest
