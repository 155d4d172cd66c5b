package ledger

import (
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"
)

// sightings remembers which objects were lately seen deleted. No write to one of them can still be
// stored, which a live read cannot tell from a create that has yet to arrive.
type sightings struct {
	keep time.Duration

	mu sync.Mutex
	// An entry lasts from one to two turns of keep.
	recent, older map[types.UID]bool
	turned        time.Time
}

func newSightings(keep time.Duration) *sightings {
	return &sightings{keep: keep, recent: map[types.UID]bool{}, turned: time.Now()}
}

func (s *sightings) deleted(uid types.UID) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if time.Since(s.turned) > s.keep {
		s.recent, s.older, s.turned = map[types.UID]bool{}, s.recent, time.Now()
	}
	s.recent[uid] = true
}

func (s *sightings) isGone(uid types.UID) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return uid != "" && (s.recent[uid] || s.older[uid])
}
