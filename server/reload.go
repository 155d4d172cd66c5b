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

// watchFiles polls, which works alike for editors, ConfigMap link swaps and network file systems.
func (s *Server) watchFiles(ctx context.Context) {
	ticker := time.NewTicker(cmp.Or(s.options.ReloadInterval, DefaultReloadInterval))
	defer ticker.Stop()
	previous := s.loaded
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		// Half-written files can be a valid set with rules missing, so they must first stand still.
		current := policyset.StampOf(s.options.Policies)
		if current.Equal(previous) && !current.Equal(s.loaded) {
			s.reload(current)
		}
		previous = current
	}
}

func (s *Server) reload(stamp policyset.Stamp) {
	set, problems := policyset.Load(s.options.loading())
	if !stamp.Equal(policyset.StampOf(s.options.Policies)) {
		return // Changed while being read.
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
	description := set.Engine.Describe()
	s.serving.Store(&revision{set: set, description: description, observe: s.metrics.follow(set, description)})
	s.options.Logger.Info("policies loaded", zap.String("revision", set.Revision))
}
