package backend

// health is what a backend reports as wrong with it. Only its methods change it.
type health struct {
	lastError string
	// needsAuth is set while the server refuses the credentials.
	needsAuth bool
	// listRefused is set if that refusal was of a tool list, so that the next list can end it.
	listRefused bool
}

func (h *health) fail(cause string) { h.lastError = cause }

// judgeCredentials is fail for a failure that shows whether the credentials work.
func (h *health) judgeCredentials(cause string, refused bool) {
	h.lastError, h.needsAuth = cause, refused
}

// acceptCredentials reports whether they had been refused.
func (h *health) acceptCredentials() (wereRefused bool) {
	wereRefused, h.needsAuth = h.needsAuth, false
	return wereRefused
}

// forgetRefusal keeps a server from asking for a login that it has had.
func (h *health) forgetRefusal() {
	if h.acceptCredentials() {
		h.recover()
	}
}

func (h *health) recover() { h.lastError = "" }
