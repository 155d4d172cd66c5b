package manifestcall

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/gavel-policy/gavel/internal/kube/manifest"
	"github.com/gavel-policy/gavel/internal/simulator"
	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
)

// MaxManifests bounds a release.
const MaxManifests = 5000

// Place is how messages refer to a release's manifest.
func Place(index int) string { return fmt.Sprintf("manifests[%d]", index) }

// DecideRelease answers that call.
func (c Call) DecideRelease(ctx context.Context, request *gavelv1.DecideReleaseRequest) (*gavelv1.DecideReleaseResponse, error) {
	if count := len(request.GetManifests()); count > MaxManifests {
		return nil, status.Errorf(codes.ResourceExhausted, "the release has %d manifests, over the limit of %d", count, MaxManifests)
	}
	response := &gavelv1.DecideReleaseResponse{Revision: c.Policies.Description().GetRevision(), KnowsCluster: c.Remote.Stored != nil}
	var documents []*manifest.Document
	var pending []*gavelv1.ManifestResult
	for i, object := range request.GetManifests() {
		result := &gavelv1.ManifestResult{}
		response.Results = append(response.Results, result)
		if document, err := readDocument(Place(i), object); err != nil {
			fail(result, err)
		} else {
			result.Kind, result.Namespace, result.Name = &gavelv1.Kind{ApiVersion: document.APIVersion, Kind: document.Kind}, document.Namespace, document.Name
			documents, pending = append(documents, document), append(pending, result)
		}
	}

	c.Options.Namespace, c.Options.Pods, c.Options.TryChildren, c.Options.TryTwice = request.GetNamespace(), request.GetPods(), true, true
	c.Options.ExcludedNamespaces = slices.Concat(c.Options.ExcludedNamespaces, request.GetExcludedNamespaces())
	judge := c.newJudge(ctx)
	// This takes in the release's definitions, on which the scope of its objects may depend.
	outcomes, err := judge.Release(ctx, documents, nil)
	if err != nil {
		return nil, statusOf(ctx, "manifests", err)
	}
	if err := c.authorize(ctx, judge, documents...); err != nil {
		return nil, err
	}
	writer := newResultWriter(c.Options.Now, request.GetIncludeObjects())
	size := 0
	for outcome, err := range outcomes {
		result := pending[0]
		switch pending = pending[1:]; {
		case ctx.Err() != nil || errors.Is(err, simulator.ErrNoServer):
			return nil, statusOf(ctx, "manifests", err)
		case err != nil:
			fail(result, err)
		default:
			if err := c.withhold(ctx, judge, outcome); err != nil {
				return nil, err
			}
			writer.write(result, outcome)
		}
		if size += proto.Size(result); size > gavelv1.MaxReleaseResponseBytes {
			return nil, status.Errorf(codes.ResourceExhausted, "the results are larger than the limit of %d MiB: split the release, or leave out explain", gavelv1.MaxReleaseResponseBytes>>20)
		}
	}
	return response, nil
}

func fail(result *gavelv1.ManifestResult, err error) {
	problem := &gavelv1.Problem{Message: err.Error()}
	if mistake, isPlaced := errors.AsType[*manifest.Error](err); isPlaced {
		problem.Field, problem.Message = mistake.Field, mistake.Message
	}
	result.Outcome = &gavelv1.ManifestResult_Error{Error: problem}
}
