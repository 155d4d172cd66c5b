package policytest

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	admissionv1 "k8s.io/api/admission/v1"
	authenticationv1 "k8s.io/api/authentication/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/gavel-policy/gavel/clients/cli/internal/junit"
	"github.com/gavel-policy/gavel/clients/cli/internal/report"
	"github.com/gavel-policy/gavel/clients/gavel"
	"github.com/gavel-policy/gavel/internal/json/strictjson"
	"github.com/gavel-policy/gavel/internal/kube/manifest"
	"github.com/gavel-policy/gavel/internal/kube/review"
	"github.com/gavel-policy/gavel/internal/simulator"
	"github.com/gavel-policy/gavel/internal/testformat"
	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
)

// Runner runs test files.
type Runner struct {
	// Load starts an engine on policy files.
	Load func(paths []string) (gavel.Decider, error)
	// Policies, when set, replace those that the tests name.
	Policies []string
	// Now is for the cases that name no time.
	Now               time.Time
	KubernetesVersion string
	CompiledCEL       bool
	// Formats are those of the policy languages.
	Formats []testformat.Format

	loaded map[string]*policySet
}

type policySet struct {
	decider  gavel.Decider
	objects  *simulator.PolicyObjects
	warnings []report.Notice
	err      error
	// notIdempotent are the rules that have been warned of.
	notIdempotent sets.Set[string]
}

// Run runs the tests in files and folders, and passes over their other documents.
func (r *Runner) Run(ctx context.Context, paths []string) *Results {
	suites, foreign, mistakes := readSuites(paths, r.Formats)
	mistakes = append(mistakes, unreadTests(paths, r.Formats, foreign, mistakes)...)
	results := &Results{Errors: mistakes}
	if len(suites)+len(foreign)+len(mistakes) == 0 {
		results.Errors = []report.Notice{{Message: fmt.Sprintf(
			"no tests in %s: no document has apiVersion %s and kind %s", strings.Join(paths, ", "), APIVersion, Kind)}}
	}
	r.loaded = map[string]*policySet{}
	for _, s := range suites {
		policies := r.policiesOf(ctx, s)
		if policies.err != nil {
			for line := range strings.Lines(policies.err.Error()) {
				results.Errors = append(results.Errors, report.NoticeOf(s.mistake(strictjson.Mistake(specPath.Child("policies"), strings.TrimSuffix(line, "\n")))))
			}
			continue
		}
		for _, warning := range policies.warnings {
			if !slices.Contains(results.Warnings, warning) {
				results.Warnings = append(results.Warnings, warning)
			}
		}
		for i := range s.Spec.Cases {
			run := caseRun{suite: s, Case: &s.Spec.Cases[i], path: casesPath.Index(i), policies: policies, kubernetesVersion: r.KubernetesVersion}
			result := run.result(ctx, r.Now)
			results.Cases = append(results.Cases, result)
			for _, warning := range run.warnings {
				results.Warnings = append(results.Warnings, report.Notice{File: result.File, Line: result.Line, Message: warning})
			}
		}
	}
	for _, test := range foreign {
		r.runForeign(ctx, test, results)
	}
	return results
}

func (r *Runner) policiesOf(ctx context.Context, s *suite) *policySet {
	paths := r.Policies
	if len(paths) == 0 {
		for _, path := range s.Spec.Policies {
			paths = append(paths, s.resolve(path))
		}
	}
	if len(paths) == 0 {
		paths = []string{s.resolve(".")}
	}
	key := strings.Join(paths, "\x00")
	if r.loaded[key] == nil {
		decider, err := r.Load(paths)
		var description *gavelv1.DescribeResponse
		if err == nil {
			description, err = decider.Describe(ctx, &gavelv1.DescribeRequest{})
		}
		r.loaded[key] = &policySet{decider, simulator.ReadPolicyObjects(paths), report.PolicyWarnings(description), err, sets.New[string]()}
	}
	return r.loaded[key]
}

// caseRun runs one case, in a cluster of its own.
type caseRun struct {
	*Case
	suite             *suite
	path              *field.Path
	policies          *policySet
	kubernetesVersion string
	warnings          []string
}

func (c *caseRun) result(ctx context.Context, now time.Time) junit.Case {
	source := c.suite.source
	result := junit.Case{Suite: c.suite.Metadata.Name, Name: c.Name, File: source.File, Line: source.LineOf(c.path.String())}
	var err error
	switch result.Lines, err = c.failures(ctx, now); {
	case err != nil:
		result.Outcome, result.Lines = junit.Errored, []string{err.Error()}
	case len(result.Lines) > 0:
		result.Outcome = junit.Failed
	}
	return result
}

func (c *caseRun) failures(ctx context.Context, now time.Time) ([]string, error) {
	object, objectErr := c.object()
	old, oldErr := c.suite.document(c.OldObject, c.path.Child("oldObject"))
	expected, expectedErr := c.suite.document(c.Expect.Object, c.path.Child("expect", "object"))
	judge, judgeErr := c.newJudge(ctx, now)
	if err := cmp.Or(objectErr, oldErr, expectedErr, judgeErr); err != nil {
		return nil, err
	}
	var rules []string
	for _, interest := range judge.Description().GetInterests() {
		rules = append(rules, interest.GetRule())
	}
	tested := c.Rules
	if tested == nil {
		tested = c.suite.Spec.Rules
	}
	if unknown := c.Expect.unknownRules(tested, rules); unknown != nil {
		return unknown, nil
	}

	outcome, err := c.judge(ctx, judge, object, old)
	if err != nil {
		return nil, err
	}
	c.warnings = outcome.Caveats.NewlyNotIdempotent(c.policies.notIdempotent)
	result := report.ResultOf(outcome)
	if len(tested) > 0 {
		if stopped := keepOnly(tested, &result, outcome.Validated); stopped != nil {
			return stopped, nil
		}
	}
	lines := c.Expect.compare(&result)
	if len(lines) > 0 && result.NotJudged != "" {
		lines = append(lines, "not judged: "+result.NotJudged)
	}
	if expected == nil {
		return lines, nil
	}
	want := expected.JSON
	if object == nil || !simulator.IsReview(object) {
		if want, err = judge.Defaulted(expected, old); err != nil {
			return nil, err
		}
	}
	return append(lines, compareObjects(want, outcome)...), nil
}

var phases = map[string]gavelv1.Phase{PhaseMutate: gavelv1.Phase_PHASE_MUTATE, PhaseValidate: gavelv1.Phase_PHASE_VALIDATE}

func (c *caseRun) judge(ctx context.Context, judge *simulator.Judge, object, old *manifest.Document) (*simulator.Outcome, error) {
	isReview := object != nil && simulator.IsReview(object)
	switch {
	case isReview && (old != nil || c.User != nil || c.Namespace != ""):
		return nil, errors.New("a request is judged as it stands: its case can have no oldObject, user or namespace")
	case isReview:
		return judge.Review(ctx, object, phases[c.Phase])
	case c.Phase != "":
		return nil, errors.New("phase is only for a request or an AdmissionReview")
	default:
		return judge.Write(ctx, object, old)
	}
}

// object returns the case's object, or its request as an AdmissionReview.
func (c *caseRun) object() (*manifest.Document, error) {
	if c.Request == nil {
		return c.suite.document(c.Object, c.path.Child("object"))
	}
	text, err := json.Marshal(admissionv1.AdmissionReview{TypeMeta: metav1.TypeMeta{APIVersion: review.V1, Kind: review.Kind}, Request: c.Request})
	if err != nil {
		return nil, err
	}
	return c.suite.document(&Objects{Inline: text}, c.path.Child("request"))
}

func (c *caseRun) newJudge(ctx context.Context, now time.Time) (*simulator.Judge, error) {
	shared := c.suite.Spec.Setting
	var state *simulator.State
	if shared.State != nil || c.State != nil {
		state = simulator.NewState()
		if err := cmp.Or(c.addState(state, shared.State, specPath), c.addState(state, c.State, c.path)); err != nil {
			return nil, err
		}
	}
	var recorded []*gavelv1.Fact
	for _, fact := range c.Facts {
		recorded = append(recorded, fact.Recorded)
	}
	return simulator.NewJudge(ctx, c.policies.decider, simulator.NewCluster(c.policies.objects, state, recorded...), simulator.Options{
		Namespace:         cmp.Or(c.Namespace, shared.Namespace),
		User:              simulator.Impersonate(*cmp.Or(c.User, shared.User, &authenticationv1.UserInfo{})),
		Now:               cmp.Or(c.Now, shared.Now, &Time{now}).Time,
		Pods:              *cmp.Or(c.Pods, shared.Pods, new(false)),
		KubernetesVersion: c.kubernetesVersion,
		TryTwice:          true,
		KeepsObjects:      true,
	})
}

func (c *caseRun) addState(state *simulator.State, entries []Objects, parent *field.Path) error {
	for i := range entries {
		at := parent.Child("state").Index(i)
		documents, err := c.suite.documents(&entries[i], at)
		if err != nil {
			return err
		}
		for _, document := range documents {
			if err := state.Add(document); err != nil {
				return c.suite.mistake(strictjson.Mistake(at, err.Error()))
			}
		}
	}
	return nil
}
