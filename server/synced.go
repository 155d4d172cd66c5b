package server

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"time"

	"go.uber.org/zap"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/durationpb"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/gavel-policy/gavel/internal/grpc/badrequest"
	"github.com/gavel-policy/gavel/internal/stored/policyapi"
	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
	"github.com/gavel-policy/gavel/server/internal/policyset"
)

const (
	// maxChecks leaves most of the CPUs to decisions, however many objects are being applied.
	maxChecks = 2
	// checkWait is how long an object waits for its turn to be checked.
	checkWait = 5 * time.Second
)

var errNotSynced = errors.New("the cluster's policies have not been synced yet")

// syncedFolder is the last snapshot that could be read.
type syncedFolder struct {
	snapshot *policyapi.Snapshot
	file     os.FileInfo
	// err is why the folder does not hold that snapshot.
	err error
}

// read reports whether there is a new snapshot. A folder that has lost its own keeps the last one serving.
func (f *syncedFolder) read(folder string) (isNew bool) {
	if folder == "" {
		return false
	}
	file, err := os.Stat(policyapi.SnapshotFile(folder))
	if err == nil && f.file != nil && os.SameFile(file, f.file) && file.ModTime().Equal(f.file.ModTime()) && file.Size() == f.file.Size() {
		return false
	}
	var snapshot *policyapi.Snapshot
	if err == nil {
		snapshot, err = policyapi.ReadSnapshot(folder)
	}
	if errors.Is(err, fs.ErrNotExist) {
		err = fmt.Errorf("%w to %s", errNotSynced, folder)
	}
	f.snapshot, f.file, f.err = cmp.Or(snapshot, f.snapshot), file, err
	return err == nil
}

func (f *syncedFolder) digest() string {
	if f.snapshot == nil {
		return ""
	}
	return f.snapshot.Digest
}

func (s *Server) watchSynced(ctx context.Context) {
	wait.UntilWithContext(ctx, func(context.Context) { _ = s.loadSynced() }, cmp.Or(s.options.ReloadInterval, DefaultReloadInterval))
}

func (s *Server) loadSynced() error {
	s.reloading.Lock()
	defer s.reloading.Unlock()
	before := s.synced.err
	if s.synced.read(s.options.SyncedPolicies) {
		s.install()
	} else if err := s.synced.err; err != nil && (before == nil || before.Error() != err.Error()) {
		s.options.Logger.Error("could not read the synced policies", zap.Error(err))
	}
	return s.synced.err
}

// Ready returns nil once the server has its policies, and otherwise why it has not.
func (s *Server) Ready() error {
	if s.serving.Load() != nil {
		return nil
	}
	// The first load may be long, and a probe must not wait for it.
	if !s.reloading.TryLock() {
		return errors.New("the cluster's policies are loading")
	}
	defer s.reloading.Unlock()
	return cmp.Or(s.synced.err, errNotSynced)
}

func (s *Server) unavailable() error {
	return status.Error(codes.Unavailable, cmp.Or(s.Ready(), errNotSynced).Error())
}

// refusals are the synced objects that do not serve as they are written.
func refusals(set *policyset.Set, withNamespaced bool) (warnings []Problem) {
	for _, object := range set.Synced {
		if !policyapi.IsLoaded(object) && (withNamespaced || object.GetNamespace() == "") {
			warnings = append(warnings, Problem{Warning: true, Message: policyapi.DescribeRefusal(object)})
		}
	}
	return warnings
}

type syncService struct {
	gavelv1.UnimplementedSyncServiceServer
	server *Server
}

func (s syncService) LoadSynced(_ context.Context, request *gavelv1.LoadSyncedRequest) (*gavelv1.LoadSyncedResponse, error) {
	if err := s.server.loadSynced(); err != nil {
		return nil, status.Error(codes.FailedPrecondition, err.Error())
	}
	serving := s.server.serving.Load()
	limits := serving.set.Limits()
	response := &gavelv1.LoadSyncedResponse{Digest: serving.syncedDigest, Revision: serving.set.Revision, Limits: &gavelv1.NamespaceLimits{
		Resources: limits.Resources, MaxObjects: int64(limits.MaxObjects), MaxBytes: int64(limits.MaxBytes),
		MaxCost: limits.MaxCost, MaxExceptionLifetime: durationpb.New(limits.MaxExceptionLifetime), ExceptionNamespaces: limits.ExceptionNamespaces,
	}}
	if request.GetKnownDigest() != response.GetDigest() || request.GetKnownRevision() != response.GetRevision() {
		response.Objects = serving.set.Synced
	}
	return response, nil
}

func (s syncService) CheckObject(ctx context.Context, request *gavelv1.CheckObjectRequest) (*gavelv1.CheckObjectResponse, error) {
	ctx, cancel := context.WithTimeout(ctx, checkWait)
	defer cancel()
	// A namespace has one place in the queue, so it cannot keep the platform from mending a policy.
	head, _ := policyapi.ParseObject(request.GetObject().GetJson()) // Try reports the mistake.
	own, _ := s.server.checkingIn.LoadOrStore(head.Namespace, make(chan struct{}, 1))
	for _, slots := range []chan struct{}{own.(chan struct{}), s.server.checking} {
		select {
		case slots <- struct{}{}:
			defer func() { <-slots }()
		case <-ctx.Done():
			return nil, status.Error(codes.ResourceExhausted, "too many policy objects are being checked")
		}
	}
	serving := s.server.serving.Load()
	if serving == nil {
		return nil, s.server.unavailable()
	}
	object, err := serving.set.Try(request.GetObject().GetJson())
	if err != nil {
		return nil, badrequest.Error("object", err.Error())
	}
	return &gavelv1.CheckObjectResponse{Object: object}, nil
}
