//go:build !linux

package history

// unmapPages leaves the pages of a mapped file to the system, which reclaims them when it needs to.
func unmapPages(uintptr, int64) {}
