package storage

import (
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/cache"
)

// Tombstones remembers which objects were lately seen deleted. No write to one of them can still be
// stored, which a live read cannot tell from a create that has yet to arrive.
type Tombstones struct {
	keep    time.Duration
	deleted *cache.Expiring
}

// NewTombstones remembers each deletion for the time given.
func NewTombstones(keep time.Duration) *Tombstones { return &Tombstones{keep, cache.NewExpiring()} }

// Add records a deletion.
func (t *Tombstones) Add(uid types.UID) { t.deleted.Set(uid, nil, t.keep) }

// Has reports whether the object was seen deleted.
func (t *Tombstones) Has(uid types.UID) bool {
	_, found := t.deleted.Get(uid)
	return found && uid != ""
}
