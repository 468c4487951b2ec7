package pool

import "slices"

// Reconnect replaces a server's shared sessions at once and resets its breakers.
// Calls in flight finish on the old sessions.
func (p *Pool) Reconnect(server string) error {
	s, failure := p.find(server)
	if failure != nil {
		return failure
	}
	return s.reconnect("An operator asked for a reconnect.")
}

func (s *server) reconnect(cause string) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if failure := s.unusableLocked(); failure != nil {
		return failure
	}
	if s.pool.draining() {
		return shuttingDown()
	}
	for _, each := range slices.AppendSeq([]*server{s}, s.users.allLocked()) {
		for _, e := range each.endpoints.active {
			e.backend.ReconnectLocked(cause)
		}
	}
	return nil
}
