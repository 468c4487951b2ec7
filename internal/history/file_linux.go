package history

import "golang.org/x/sys/unix"

// unmapPages takes the pages of a mapped file out of the process's resident memory.
// They stay in the page cache, and come back when they are read.
func unmapPages(address uintptr, size int64) {
	_, _, _ = unix.Syscall(unix.SYS_MADVISE, address, uintptr(size), unix.MADV_DONTNEED) // A refusal costs only memory.
}
