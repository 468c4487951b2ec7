package file

var keyIDName = []byte("store_key")

// KeyID returns the id of the key that records are sealed with, or "".
func (s *Store) KeyID() (id string, err error) {
	db := s.db.Load()
	if db == nil {
		return "", errWaiting
	}
	err = db.view(func(t tables) error {
		id = string(t.get(metaBucket, keyIDName))
		return nil
	})
	return id, err
}

// SetKeyID may be called once KeyID has worked.
func (s *Store) SetKeyID(id string) error {
	return s.db.Load().update(func(t tables) error { return t.put(metaBucket, keyIDName, []byte(id)) })
}
