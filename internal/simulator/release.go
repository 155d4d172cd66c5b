package simulator

import (
	"context"
	"errors"
	"fmt"
	"iter"

	"github.com/gavel-policy/gavel/internal/kube/manifest"
	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
)

// Release judges manifests and AdmissionReviews in order, and yields an outcome or an error for each. It stops
// after ErrNoServer. A manifest whose object is among the old ones is an update.
//
// It fails on any mistake in those, since an update whose old object went missing would be judged as a create.
// It takes the documents out of their slice as it goes, so that their memory is freed.
func (j *Judge) Release(ctx context.Context, documents, old []*manifest.Document) (iter.Seq2[*Outcome, error], error) {
	var errs []error
	for _, document := range old {
		if isNamespace(document.APIVersion, document.Kind) {
			errs = append(errs, j.cluster.expect(document))
		}
	}
	// A Namespace or a CRD may come after the objects that need it.
	unexpected := map[int]error{}
	for i, document := range documents {
		if err := j.cluster.expect(document); err != nil {
			unexpected[i] = err
		}
	}
	stored := map[identity]*manifest.Document{}
	for _, document := range old {
		if key, err := j.identify(document); err != nil {
			errs = append(errs, err)
		} else if key.name != "" {
			stored[key] = document
		}
	}
	if err := errors.Join(errs...); err != nil {
		return nil, err
	}
	written := map[identity]string{}
	return func(yield func(*Outcome, error) bool) {
		for i, document := range documents {
			documents[i] = nil
			var outcome *Outcome
			err := unexpected[i]
			if err == nil {
				outcome, err = j.apply(ctx, document, stored, written)
			}
			if !yield(outcome, err) || errors.Is(err, ErrNoServer) {
				return
			}
		}
	}, nil
}

// apply keeps in written where the manifest of each admitted object is.
func (j *Judge) apply(ctx context.Context, document *manifest.Document, stored map[identity]*manifest.Document, written map[identity]string) (*Outcome, error) {
	if IsReview(document) {
		return j.Review(ctx, document, gavelv1.Phase_PHASE_UNSPECIFIED)
	}
	key, err := j.identify(document)
	if err != nil {
		return nil, err
	}
	var outcome *Outcome
	if old := stored[key]; old != nil {
		outcome, err = j.Write(ctx, document, old)
	} else {
		outcome, err = j.Apply(ctx, document)
	}
	if err != nil || !j.options.Caveats || key.name == "" {
		return outcome, err
	}
	// The two may be alternatives, and judging the second as an update would spare it the rules for creates.
	if earlier := written[key]; earlier != "" {
		outcome.Caveats.Mistakes = append(outcome.Caveats.Mistakes, manifest.Problem{
			File: document.File, Line: document.Line, Warning: true,
			Message: fmt.Sprintf("%s is also at %s; a cluster would take this for an update of that one, but it is judged by itself", subjectOf(document), earlier),
		})
	} else if outcome.Verdict == gavelv1.Verdict_VERDICT_ALLOW {
		written[key] = document.Source()
	}
	return outcome, nil
}
