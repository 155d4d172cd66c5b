package replay

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"
	admissionv1 "k8s.io/api/admission/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/gavel-policy/gavel/clients/cli/internal/policytest"
	"github.com/gavel-policy/gavel/clients/cli/internal/report"
	"github.com/gavel-policy/gavel/internal/kube/admissions"
	"github.com/gavel-policy/gavel/internal/kube/manifest"
	"github.com/gavel-policy/gavel/internal/kube/redact"
	"github.com/gavel-policy/gavel/internal/kube/review"
	"github.com/gavel-policy/gavel/internal/simulator"
	"github.com/gavel-policy/gavel/internal/stored/record"
	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
)

var unsafeInName = regexp.MustCompile(`[^A-Za-z0-9-]`)

// WriteTest writes an explained request into a folder as a test, and returns the file's path and the
// verdict that it expects. That is what the policies make of the request as the log has it, placeholders included.
func (r *Replayer) WriteTest(ctx context.Context, explained *Explanation, dir string) (string, report.Verdict, error) {
	testCase, err := r.caseOf(explained)
	if err == nil {
		testCase.Expect, err = r.expectation(ctx, testCase, explained.input.phase)
	}
	if err != nil {
		return "", "", fmt.Errorf("cannot write a test: %w", err)
	}
	name := "decision-" + unsafeInName.ReplaceAllString(explained.ID, "-")
	test := policytest.Test{
		TypeMeta: metav1.TypeMeta{APIVersion: policytest.APIVersion, Kind: policytest.Kind}, Metadata: metav1.ObjectMeta{Name: name},
		Spec: policytest.Spec{Cases: []policytest.Case{*testCase}},
	}
	if err := os.MkdirAll(dir, 0o750); err != nil {
		return "", "", err
	}
	if test.Spec.Policies, err = relativeTo(dir, r.Policies); err != nil {
		return "", "", err
	}
	path := filepath.Join(dir, name+".yaml")
	return path, testCase.Expect.Verdict, create(path, &test)
}

func (r *Replayer) caseOf(explained *Explanation) (*policytest.Case, error) {
	entry, about := explained.input.entry, explained.input.about
	switch {
	case entry.Incomplete != "":
		return nil, errors.New(entry.Incomplete)
	case entry.Revision == "" && redact.For(entry.Admission, nil, nil).Found():
		return nil, fmt.Errorf("the audit log holds the %s's values, and a test file must not", about.kind)
	}
	// The log's writer does not know the Secrets in the policy files, so it keeps what a rule copied out of one.
	params := redact.For(nil, nil, r.secrets)
	admission := proto.CloneOf(entry.Admission)
	admission.Object, admission.OldObject = withoutCopies(params, admission.GetObject()), withoutCopies(params, admission.GetOldObject())
	testCase := &policytest.Case{
		Name:    strings.ToLower(explained.Result.Operation) + " " + explained.Result.Title(),
		Setting: policytest.Setting{Now: &policytest.Time{Time: entry.Time.UTC()}}, Request: admissions.RequestOf(admission),
	}
	if !r.Now.IsZero() {
		testCase.Now.Time = r.Now
	}
	if entry.Phase != phaseBoth {
		testCase.Phase = record.PhaseName(entry.Phase)
	}
	read := explained.again.read()
	for _, fact := range explained.again.facts {
		// The engine reads a schema for itself, outside any step.
		if fact.GetQuery().GetSchema() == nil && !slices.Contains(read, fact) {
			continue
		}
		at := slices.IndexFunc(entry.Facts, func(recorded record.Fact) bool { return proto.Equal(recorded.GetQuery(), fact.GetQuery()) })
		switch {
		case at >= 0 && (entry.Facts[at].Redacted || entry.Facts[at].Fact == fact):
			fact = entry.Facts[at].Fact
		case redact.For(nil, []*gavelv1.Fact{fact}, nil).Found():
			return nil, errors.New("a rule read a Secret from the state, and a test file must not hold its values")
		}
		fact = proto.CloneOf(fact)
		for i, item := range fact.GetFound().GetItems() {
			fact.GetFound().Items[i] = withoutCopies(params, item)
		}
		testCase.Facts = append(testCase.Facts, policytest.Fact{Recorded: fact})
	}
	return testCase, nil
}

func withoutCopies(secrets *redact.Redactor, object *gavelv1.Object) *gavelv1.Object {
	if !secrets.Found() {
		return object
	}
	document := secrets.Open(admissions.Text(object), "")
	if secrets.ScrubDocuments(document); !document.Changed {
		return object
	}
	return gavelv1.JSONObject(document.JSON())
}

// expectation judges the case as gavel test will.
func (r *Replayer) expectation(ctx context.Context, testCase *policytest.Case, phase gavelv1.Phase) (expected policytest.Expectation, _ error) {
	var recorded []*gavelv1.Fact
	for _, fact := range testCase.Facts {
		recorded = append(recorded, fact.Recorded)
	}
	judge, err := simulator.NewJudge(ctx, r.Decider, simulator.NewCluster(simulator.ReadPolicyObjects(r.Policies), nil, recorded...), simulator.Options{Now: testCase.Now.Time})
	if err != nil {
		return expected, err
	}
	text, err := json.Marshal(admissionv1.AdmissionReview{TypeMeta: metav1.TypeMeta{APIVersion: review.V1, Kind: review.Kind}, Request: testCase.Request})
	if err != nil {
		return expected, err
	}
	judged, err := judge.Review(ctx, &manifest.Document{JSON: text}, phase)
	if err != nil {
		return expected, err
	}
	outcome := report.ResultOf(judged)
	expected = policytest.Expectation{Verdict: outcome.Verdict, Findings: []policytest.ExpectedFinding{}}
	for _, finding := range outcome.Findings {
		// Messages are left out, so that rewording one does not fail the test.
		expected.Findings = append(expected.Findings, policytest.ExpectedFinding{
			Rule: finding.Rule, Code: finding.Code, Field: finding.Field, Actions: finding.Actions, Failed: finding.Failed,
		})
	}
	if phase != phaseValidate {
		expected.Changed = new(outcome.Object != nil)
	}
	// A rule may have put real values into a Secret, or copied them out of one.
	if outcome.Object != nil && slices.Equal([]byte(outcome.Object), judged.Final) && outcome.Kind != "Secret" {
		expected.Object = &policytest.Objects{Inline: judged.Final}
	}
	return expected, nil
}

// relativeTo lets the test and the policies move together.
func relativeTo(dir string, paths []string) (relative []string, _ error) {
	from, err := filepath.Abs(dir)
	if err != nil {
		return nil, err
	}
	for _, path := range paths {
		if path, err = filepath.Abs(path); err == nil {
			path, err = filepath.Rel(from, path)
		}
		if err != nil {
			return nil, err
		}
		relative = append(relative, filepath.ToSlash(path))
	}
	return relative, nil
}

// create never replaces a file, which someone may have edited.
func create(path string, test *policytest.Test) error {
	text, err := yaml.Marshal(test)
	if err != nil {
		// YAML has no spelling for some control characters that JSON carries, and a test may be either.
		if text, err = json.MarshalIndent(test, "", "  "); err != nil {
			return err
		}
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	_, err = file.Write(text)
	return errors.Join(err, file.Close())
}
