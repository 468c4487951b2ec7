//go:build !linux

package file

import "go.etcd.io/bbolt"

// releasePages leaves it to the system to reclaim the file's pages.
func releasePages(*bbolt.Tx) {}
