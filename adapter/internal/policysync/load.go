package policysync

import (
	"context"
	"errors"
	"fmt"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"k8s.io/apimachinery/pkg/types"

	"github.com/gavel-policy/gavel/internal/stored/installation"
	"github.com/gavel-policy/gavel/internal/stored/policyapi"
	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
)

// load asks the server about the folder, unless only statuses have changed, and publishes what it learns.
func (s *ObjectSyncer) load(ctx context.Context, anyChanged bool) error {
	before, next := s.Loaded(), &Loaded{}
	if before != nil {
		*next = *before
	}
	if time.Since(s.asked) >= askInterval {
		if err := s.ask(ctx, next); err != nil {
			return err
		}
	}
	isNew := before == nil || next.Digest != before.Digest || next.Revision != before.Revision
	if !isNew && !anyChanged {
		return nil
	}
	next.Items = make([]*Item, 0, len(s.items))
	if isNew {
		next.ResourceVersions = map[string]string{}
	}
	for uid, item := range s.items {
		if item.goodText != item.text && policyapi.IsLoaded(next.Said[uid]) {
			good := *item
			good.Good, good.goodText = item.Object, item.text
			item, s.items[uid] = &good, &good
		}
		if next.Items = append(next.Items, item); isNew && item.IsOwn() && !installation.IsAtLeast(next.ResourceVersions[item.Kind], item.ResourceVersion) {
			next.ResourceVersions[item.Kind] = item.ResourceVersion
		}
	}
	if isNew {
		if err := s.options.Follow(ctx); err != nil {
			s.asked = time.Time{}
			return err
		}
	}
	s.loaded.Store(next)
	s.options.Changed(isNew)
	return nil
}

func (s *ObjectSyncer) ask(ctx context.Context, into *Loaded) error {
	ctx, cancel := context.WithTimeout(ctx, loadTimeout)
	defer cancel()
	response, err := s.options.Server.LoadSynced(ctx, &gavelv1.LoadSyncedRequest{KnownDigest: into.Digest, KnownRevision: into.Revision})
	switch code := status.Code(err); {
	case code == codes.Unimplemented:
		return errors.New("the server takes no synced policies: start it with --synced-policies " + s.options.Folder)
	case code == codes.FailedPrecondition, err == nil && response.GetDigest() != s.digest:
		s.isStale = true
		return fmt.Errorf("the server does not find what was written to %s: its --synced-policies must be the same folder", s.options.Folder)
	case err != nil:
		return fmt.Errorf("the server does not answer: %w", err)
	}
	if s.asked = time.Now(); response.GetDigest() != into.Digest || response.GetRevision() != into.Revision {
		into.Digest, into.Revision, into.Said = response.GetDigest(), response.GetRevision(), map[types.UID]*gavelv1.SyncedObject{}
		for _, object := range response.GetObjects() {
			into.Said[types.UID(object.GetUid())] = object
		}
	}
	into.Limits = response.GetLimits()
	return nil
}
