package storage

import (
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"
)

// Tombstones remembers which objects were lately seen deleted. No write to one of them can still be
// stored, which a live read cannot tell from a create that has yet to arrive.
type Tombstones struct {
	keep time.Duration

	mu sync.Mutex
	// An entry lasts from one to two times keep.
	recent, older map[types.UID]bool
	rotated       time.Time
}

// NewTombstones remembers each deletion for at least keep.
func NewTombstones(keep time.Duration) *Tombstones {
	return &Tombstones{keep: keep, recent: map[types.UID]bool{}, rotated: time.Now()}
}

// Add records a deletion.
func (t *Tombstones) Add(uid types.UID) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if time.Since(t.rotated) > t.keep {
		t.recent, t.older, t.rotated = map[types.UID]bool{}, t.recent, time.Now()
	}
	t.recent[uid] = true
}

// Has reports whether the object was seen deleted.
func (t *Tombstones) Has(uid types.UID) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return uid != "" && (t.recent[uid] || t.older[uid])
}
