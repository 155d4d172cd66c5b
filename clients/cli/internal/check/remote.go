package check

import (
	"context"
	"fmt"
	"regexp"
	"strconv"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/gavel-policy/gavel/clients/cli/internal/report"
	"github.com/gavel-policy/gavel/clients/gavel"
	"github.com/gavel-policy/gavel/internal/kube/manifest"
	"github.com/gavel-policy/gavel/internal/simulator"
	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
)

// KnowsCluster tells an adapter from a server, for which this process supplies the facts and the old objects.
func KnowsCluster(ctx context.Context, connection *gavel.Conn) (bool, error) {
	ctx, cancel := context.WithTimeout(ctx, gavel.DefaultTimeout)
	defer cancel()
	response, err := connection.DecideRelease(ctx, &gavelv1.DecideReleaseRequest{})
	if err != nil && status.Code(err) != codes.Unimplemented {
		return false, callError(err)
	}
	return response.GetKnowsCluster(), nil
}

func callError(err error) error {
	failure := status.Convert(err)
	if failure.Code() == codes.Unavailable || failure.Code() == codes.DeadlineExceeded {
		return fmt.Errorf("%w: %s", simulator.ErrNoServer, failure.Message())
	}
	return fmt.Errorf("the server refused the call (%s): %s", failure.Code(), failure.Message())
}

// RunInCluster is Run by an adapter, in one call. With no User, the manifests are written by whoever it knows the caller as.
func RunInCluster(ctx context.Context, connection *gavel.Conn, options Options) (*report.Report, error) {
	if err := options.checkStdin(); err != nil {
		return nil, err
	}
	c := checker{report: &report.Report{Command: "gavel check", Time: options.Now}}
	documents := c.read(options)
	request := &gavelv1.DecideReleaseRequest{
		Namespace: options.Namespace, User: options.User, Pods: options.Pods, Explain: options.Explain,
		ExcludedNamespaces: options.ExcludedNamespaces, IncludeObjects: true,
	}
	for _, document := range documents {
		request.Manifests = append(request.Manifests, gavelv1.JSONObject(string(document.JSON)))
	}
	response, err := connection.DecideRelease(ctx, request)
	if err != nil {
		return nil, callError(err)
	}
	if len(response.GetResults()) != len(documents) {
		return nil, fmt.Errorf("the server gave %d results for %d manifests", len(response.GetResults()), len(documents))
	}
	c.report.Revision = response.GetRevision()
	for _, warning := range response.GetWarnings() {
		c.warn("", 0, "%s", warning)
	}
	for i, result := range response.GetResults() {
		document := documents[i]
		if problem := result.GetError(); problem != nil {
			c.fail(&manifest.Error{File: document.File, Line: document.LineOf(problem.GetField()), Message: problem.GetMessage()})
			continue
		}
		c.report.Results = append(c.report.Results, report.ResultOf(outcomeOf(document, result)))
		for _, warning := range result.GetWarnings() {
			c.warn(document.File, document.LineOf(warning.GetField()), "%s", withSources(warning.GetMessage(), documents))
		}
	}
	return c.finish(options), nil
}

// outcomeOf has no Redactor, as the adapter has done that work.
func outcomeOf(document *manifest.Document, result *gavelv1.ManifestResult) *simulator.Outcome {
	decision := result.GetDecision()
	return &simulator.Outcome{
		Document: document, APIVersion: result.GetKind().GetApiVersion(), Kind: result.GetKind().GetKind(), Namespace: result.GetNamespace(), Name: result.GetName(),
		Operation: result.GetOperation(), NotJudged: result.GetNotJudged(), Verdict: decision.GetVerdict(), Findings: decision.GetFindings(), Steps: decision.GetSteps(),
		Received: []byte(result.GetDefaulted().GetJson()), Final: []byte(result.GetMutated().GetJson()),
	}
}

var placeInRelease = regexp.MustCompile(`\bmanifests\[(\d+)\]`)

// withSources names the file and the line where a message names another of the request's manifests.
func withSources(message string, documents []*manifest.Document) string {
	return placeInRelease.ReplaceAllStringFunc(message, func(place string) string {
		if i, err := strconv.Atoi(placeInRelease.FindStringSubmatch(place)[1]); err == nil && i < len(documents) {
			return documents[i].Source()
		}
		return place
	})
}
