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

func (s *Server) watchFiles(ctx context.Context) {
	s.files.Watch(ctx, cmp.Or(s.options.ReloadInterval, DefaultReloadInterval), s.options.Logger, func() (bool, func()) {
		set, problems := policyset.Load(s.files, s.options.loading())
		return set != nil, func() { s.reloaded(set, problems) }
	})
}

// reloaded serves the new set or, when there is none, reports why beside the last good one.
func (s *Server) reloaded(set *policyset.Set, problems []Problem) {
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
