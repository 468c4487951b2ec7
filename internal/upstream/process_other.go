//go:build !linux

package upstream

// unreadInput cannot be known here, so all that was written counts as read.
func (*process) unreadInput() int { return 0 }

func (*process) widenOutput() {}
