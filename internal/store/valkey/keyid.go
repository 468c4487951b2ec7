package valkey

// keyIDRecord has a plain name, since an operator who has lost the key has to delete it.
const keyIDRecord = keyPrefix + "store_key"

// KeyID returns the id of the key that records are sealed with, or "".
func (s *Store) KeyID() (string, error) {
	reply, err := s.link.run(loadScript, []string{keyIDRecord}, millis(year))
	return string(optional(reply)), err
}

// SetKeyID replaces what KeyID returns.
func (s *Store) SetKeyID(id string) error {
	_, err := s.link.run(saveScript, []string{keyIDRecord}, id, millis(year))
	return err
}
