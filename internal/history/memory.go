package history

import (
	"bytes"
	"slices"
	"strings"
	"sync"
)

const (
	// maxMemoryBytes holds about 50,000 records. history.max_size is meant for a disk.
	maxMemoryBytes = 8 << 20
	// memoryOverhead is what an entry takes besides its id and value.
	memoryOverhead = 56
)

type memoryStorage struct {
	mu      sync.Mutex
	entries [kinds][]entry
	bytes   [kinds]int
}

// InMemory returns storage that ends with the process.
func InMemory() Storage { return &memoryStorage{} }

func (m *memoryStorage) find(kind Kind, id string) (int, bool) {
	entries := m.entries[kind]
	if len(entries) == 0 || entries[len(entries)-1].id < id {
		return len(entries), false
	}
	return slices.BinarySearchFunc(entries, id, func(e entry, id string) int { return strings.Compare(e.id, id) })
}

func (m *memoryStorage) write(kind Kind, entries []entry) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, e := range entries {
		e.value = bytes.Clone(e.value) // It would keep its whole batch alive.
		if i, found := m.find(kind, e.id); !found {
			m.entries[kind] = slices.Insert(m.entries[kind], i, e)
			m.bytes[kind] += len(e.id) + len(e.value) + memoryOverhead
		} else if old := &m.entries[kind][i]; e.replaces(old.value) {
			m.bytes[kind] += len(e.value) - len(old.value)
			old.value = e.value
		}
	}
	return nil
}

func (m *memoryStorage) scan(kind Kind, below string, limit int) ([]entry, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	end, _ := m.find(kind, below)
	found := slices.Clone(m.entries[kind][max(end-limit, 0):end])
	slices.Reverse(found)
	return found, nil
}

func (m *memoryStorage) drop(kind Kind, below string, limit int) (int, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	end, _ := m.find(kind, below)
	dropped := m.entries[kind][:min(end, limit)]
	for _, e := range dropped {
		m.bytes[kind] -= len(e.id) + len(e.value) + memoryOverhead
	}
	clear(dropped)
	m.entries[kind] = m.entries[kind][len(dropped):]
	return len(dropped), nil
}

func (m *memoryStorage) exceeds(maxBytes int) (bool, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	others := m.bytes[Unauthenticated] + m.bytes[Ordinary]
	return others > maxMemoryBytes || others+m.bytes[Started] > maxBytes, nil
}

func (m *memoryStorage) close() {}
