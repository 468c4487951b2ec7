//go:build unix && !linux

package procgroup

// lifelines need F_SETSIG, which only Linux has.
type lifelines struct{}

func newLifelines(int) *lifelines       { return nil }
func (*lifelines) extend(int)           {}
func (*lifelines) terminateExtensions() {}
func (*lifelines) close()               {}
