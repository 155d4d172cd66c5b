package server

import (
	"cmp"
	"context"
	"time"

	"go.uber.org/zap"

	"github.com/gavel-policy/gavel/server/internal/policyset"
)

// DefaultReloadInterval is how often the policy files are looked at.
const DefaultReloadInterval = 500 * time.Millisecond

// emptiedLooks is how many looks a file that was emptied must stay so. A shell's ">" empties it
// at once, and the command before it may take seconds to write the first byte.
const emptiedLooks = 60

// watchFiles polls, which works alike for editors, ConfigMap link swaps and network file systems.
func (s *Server) watchFiles(ctx context.Context) {
	ticker := time.NewTicker(cmp.Or(s.options.ReloadInterval, DefaultReloadInterval))
	defer ticker.Stop()
	previous, stillFor := s.loaded, 0
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		// Half-written files can be a valid set with rules missing, so they must first stand still.
		current := policyset.StampOf(s.options.Policies)
		if stillFor++; !current.Equal(previous) {
			previous, stillFor = current, 0
		}
		if stillFor == 0 || current.Equal(s.loaded) {
			continue
		}
		if mayBeCut := stillFor < emptiedLooks && current.Emptied(s.installed); !mayBeCut || stillFor == 1 {
			s.reload(current, mayBeCut)
		}
	}
}

// reload reports the mistakes of files that may be cut short, but does not serve them.
func (s *Server) reload(stamp policyset.Stamp, mayBeCut bool) {
	set, problems := policyset.Load(s.options.loading())
	if !stamp.Equal(policyset.StampOf(s.options.Policies)) {
		return // Changed while being read.
	}
	if set != nil && mayBeCut {
		s.options.Logger.Warn("a policy file was emptied; its rules keep serving for a while, in case it is being written")
		return
	}
	s.loaded = stamp
	s.metrics.countReload(set != nil)
	if set != nil {
		s.install(set)
		return
	}
	kept := *s.serving.Load()
	kept.loadError = loadError(problems).Error()
	s.serving.Store(&kept)
	s.options.Logger.Error("policy files refused; the last good set keeps serving",
		zap.String("revision", kept.set.Revision), zap.String("problems", kept.loadError))
}

func (s *Server) install(set *policyset.Set) {
	s.installed = s.loaded
	description := set.Engine.Describe()
	s.serving.Store(&revision{set: set, description: description, observe: s.metrics.follow(set, description)})
	s.options.Logger.Info("policies loaded", zap.String("revision", set.Revision))
}
