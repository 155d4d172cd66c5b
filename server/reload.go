package server

import (
	"cmp"
	"context"
	"math"
	"slices"
	"strings"
	"time"

	"go.uber.org/zap"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/gavel-policy/gavel/internal/grpc/transport"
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

// reloaded serves the new files or, when they give no set, reports why beside the last good one.
func (s *Server) reloaded(newest loaded) {
	s.reloading.Lock()
	defer s.reloading.Unlock()
	s.metrics.countReload(newest.set != nil)
	s.newest, s.lastGood = newest, cmp.Or(newest.set, s.lastGood)
	if newest.set != nil {
		s.install()
		return
	}
	if serving := s.serving.Load(); serving != nil {
		kept := *serving
		kept.newest = newest
		s.serving.Store(&kept)
	}
	s.options.Logger.Error("policy files refused; the last good set keeps serving",
		zap.String("revision", s.lastGood.Revision), zap.String("problems", newest.err.Error()))
}

// install serves the last good files together with the synced objects, if it has those.
func (s *Server) install() {
	set, before := s.lastGood, cmp.Or(s.serving.Load(), &revision{set: &policyset.Set{}})
	if s.options.SyncedPolicies != "" {
		if s.synced.snapshot == nil {
			return
		}
		var earlier *policyset.Set
		if before.description != nil {
			earlier = before.set
		}
		set = set.With(s.synced.snapshot, earlier)
	}
	description := set.Engine.Describe()
	// A team's mistake must not be shown to another, nor fail its check --strict.
	for _, warning := range slices.Concat(set.Warnings, refusals(set, false)) {
		description.Warnings = append(description.Warnings, &gavelv1.PolicyWarning{
			File: strings.ToValidUTF8(warning.File, "\uFFFD"), Line: int32(min(warning.Line, math.MaxInt32)),
			Field: warning.Field, Message: strings.ToValidUTF8(warning.Message, "\uFFFD"),
		})
	}
	description.KubernetesVersion, description.Shadow, description.HasPolicyFiles = s.options.CEL.KubernetesVersion, s.options.Shadow, len(s.options.Policies) > 0
	serving := &revision{
		set: set, description: description, observe: s.metrics.follow(set, description), newest: s.newest, syncedDigest: s.synced.digest(),
	}
	s.logNews(serving, before)
	serving.prepareCalls()
	s.serving.Store(serving)
	if before.description == nil {
		transport.SetHealth(s.health, true)
	}
	s.options.Logger.Info("policies loaded", zap.String("revision", set.Revision))
}

// logNews does not repeat itself when only a synced object has changed, as one may many times a minute.
func (s *Server) logNews(now, before *revision) {
	said, sameFiles := sets.New[Problem](), before.description != nil && now.newest.set == before.newest.set
	if sameFiles {
		said.Insert(slices.Concat(before.set.Warnings, refusals(before.set, true))...)
	}
	for _, warning := range slices.Concat(now.set.Warnings, refusals(now.set, true)) {
		if !said.Has(warning) {
			s.options.Logger.Warn("policy warning", zap.String("revision", now.set.Revision), zap.String("problem", warning.String()))
		}
	}
	for _, exception := range now.set.Exceptions {
		if end := exception.GetExpires(); end != nil && !time.Now().Before(end.AsTime()) && (!sameFiles || !slices.Contains(before.set.Exceptions, exception)) {
			s.options.Logger.Warn("an exception has expired, and excuses nothing: renew it, or delete it", zap.String("exception", exception.GetName()), zap.Time("expires", end.AsTime()))
		}
	}
}
