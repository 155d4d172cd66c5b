package server

import (
	"cmp"
	"context"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	"go.uber.org/zap"

	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
	"github.com/gavel-policy/gavel/server/internal/policyset"
)

// DefaultReloadInterval is how often the policy files are looked at.
const DefaultReloadInterval = 500 * time.Millisecond

func (s *Server) watchFiles(ctx context.Context) {
	s.files.Watch(ctx, cmp.Or(s.options.ReloadInterval, DefaultReloadInterval), s.options.Logger, func() (bool, func()) {
		newest := s.load()
		return newest.set != nil, func() { s.reloaded(newest) }
	})
}

// loaded is what came of reading the policy files: a set, or an error.
type loaded struct {
	set           *policyset.Set
	err           error
	digest        string
	folderDigests []string
}

func (s *Server) load() loaded {
	set, digest, problems := policyset.Load(s.files, s.options.loading())
	return loaded{set: set, err: loadError(problems), digest: digest, folderDigests: s.files.FolderDigests()}
}

// reloaded serves the new set or, when there is none, reports why beside the last good one.
func (s *Server) reloaded(newest loaded) {
	s.metrics.countReload(newest.set != nil)
	if newest.set != nil {
		s.install(newest)
		return
	}
	kept := *s.serving.Load()
	kept.newest = newest
	s.serving.Store(&kept)
	s.options.Logger.Error("policy files refused; the last good set keeps serving",
		zap.String("revision", kept.set.Revision), zap.String("problems", newest.err.Error()))
}

func (s *Server) install(newest loaded) {
	set := newest.set
	description := set.Engine.Describe()
	for _, warning := range set.Warnings {
		description.Warnings = append(description.Warnings, &gavelv1.PolicyWarning{
			File: strings.ToValidUTF8(warning.File, "\uFFFD"), Line: int32(min(warning.Line, math.MaxInt32)),
			Field: warning.Field, Message: strings.ToValidUTF8(warning.Message, "\uFFFD"),
		})
		s.options.Logger.Warn("policy warning", zap.String("revision", set.Revision), zap.String("problem", warning.String()))
	}
	for _, name := range slices.Sorted(maps.Keys(set.Expiries)) {
		if end := set.Expiries[name]; !time.Now().Before(end) {
			s.options.Logger.Warn("an exception has expired, and excuses nothing: renew it, or delete it", zap.String("exception", name), zap.Time("expires", end))
		}
	}
	description.KubernetesVersion = s.options.CEL.KubernetesVersion
	serving := &revision{set: set, description: description, observe: s.metrics.follow(set, description), newest: newest}
	serving.prepareCalls()
	s.serving.Store(serving)
	s.options.Logger.Info("policies loaded", zap.String("revision", set.Revision))
}
