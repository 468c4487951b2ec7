package history

// Storage holds records in the order of their ids, each kind apart. It is safe for
// concurrent use. [InMemory], [InFile] and [InValkey] return one.
type Storage interface {
	// write adds entries, which are sorted by id. An entry replaces the one with its
	// id, unless that has a higher rank.
	write(kind Kind, entries []entry) error
	// scan returns up to limit entries whose ids are less than below, newest first.
	scan(kind Kind, below string, limit int) ([]entry, error)
	// drop removes up to limit entries whose ids are less than below, oldest first.
	drop(kind Kind, below string, limit int) (dropped int, err error)
	// exceeds reports whether the entries take more room than maxBytes allows.
	exceeds(maxBytes int) (bool, error)
	close()
}

// entry is an encoded record.
type entry struct {
	id string
	// value is never empty, and starts with the record's rank.
	value []byte
}

// replaces reports whether e takes the place of a stored value.
func (e entry) replaces(stored []byte) bool { return e.value[0] >= stored[0] }

// aboveAll is greater than every id.
const aboveAll = "\x7f"

// justAbove is greater than id, and less than every id after it.
func justAbove(id string) string { return id + "\x01" }
