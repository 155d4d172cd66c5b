package engine

import (
	"context"
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admission/v1"
	authenticationv1 "k8s.io/api/authentication/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apiserver/pkg/authentication/serviceaccount"
	"k8s.io/apiserver/pkg/authentication/user"

	"github.com/gavel-policy/gavel/internal/expiry"
	"github.com/gavel-policy/gavel/internal/kube/workload"
	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
	"github.com/gavel-policy/gavel/rules"
)

// refuseHarmfulRollout keeps an excused update from taking a workload down, or from slipping a new violation
// into its pods. It judges what the controller would make next, and adds what it finds there to the findings.
func (w *write) refuseHarmfulRollout(ctx context.Context, findings []*gavelv1.Finding) []*gavelv1.Finding {
	if w.request.Operation != admissionv1.Update || w.kind.Kind == "" || len(findings) == 0 || slices.ContainsFunc(findings, w.entry.refuses) {
		return findings
	}
	object, old := root(w.request.Object), root(w.request.OldObject)
	replaces := w.kind.ReplacesPods(old, object)
	// A Job or a ReplicaSet takes more from its owner than the pod template.
	sameChildren := object.Member("spec").Equal(old.Member("spec")) && w.request.Object.SameAt(w.request.OldObject, "metadata", "annotations")
	if !replaces && (!w.entry.AllowPods || sameChildren) {
		return findings
	}
	before := sets.New[findingKey]()
	if w.entry.AllowPods {
		for _, child := range w.judgeChildren(ctx, w.request.OldObject) {
			before.Insert(child.key)
		}
	}
	var refused []*gavelv1.Finding
	replaced := sets.New[findingKey]()
	keyOf := func(finding *gavelv1.Finding) findingKey {
		return findingKey{finding.GetCode(), finding.GetField(), finding.GetMessage()}
	}
	for _, child := range w.judgeChildren(ctx, w.request.Object) {
		finding := child.Finding
		var why string
		switch excusedAsOld := finding.GetExcuse() == gavelv1.Excuse_EXCUSE_EXISTING_VIOLATION; {
		case excusedAsOld && !before.Has(child.key):
			finding.Actions, finding.Excuse = slices.Clone(w.entry.Actions), gavelv1.Excuse_EXCUSE_UNSPECIFIED
			why = "the pods would gain this violation"
		case replaces && w.entry.refuses(finding) && w.entry.AllowPods:
			why = "this update replaces the pods, and the new ones would be refused; fix the template, or add an Exception"
		case replaces && w.entry.refuses(finding):
			why = "this update replaces the pods, and the new ones would be refused; fix the template, add an Exception, or set existingViolations: allowPods"
		default:
			continue
		}
		// A ReplicaSet and its pods mostly say the same, and so does the workload's own, excused finding.
		if key := keyOf(finding); !replaced.Has(key) {
			replaced.Insert(key)
			finding.Message += " (" + why + ")"
			refused = append(refused, finding)
		}
	}
	return append(slices.DeleteFunc(findings, func(own *gavelv1.Finding) bool { return replaced.Has(keyOf(own)) }), refused...)
}

// refuses reports whether a finding has the entry's full force: it is neither excused nor a mere warning.
func (e *Entry) refuses(finding *gavelv1.Finding) bool {
	return finding.GetCode() != expiry.Code && slices.Equal(finding.GetActions(), e.Actions)
}

// childFinding is a finding in what a workload makes. Its field is in the workload's template.
type childFinding struct {
	key findingKey
	*gavelv1.Finding
}

// judgeChildren returns the entry's findings in all that is made from a workload, after every rule's mutations.
func (w *write) judgeChildren(ctx context.Context, object *rules.Object) (children []childFinding) {
	facts := w.run.facts
	defer func(declared []*gavelv1.Read, read []*gavelv1.Query) { facts.declared, facts.read = declared, read }(facts.declared, facts.read)
	unstored := []owner{{w.kind, object}}
	for ctx.Err() == nil {
		parent := unstored[len(unstored)-1]
		// A template that nothing can be made of is the API server's to refuse.
		kind, create, _ := w.childOf(parent.kind, parent.object)
		if create == nil {
			break
		}
		create.User = controllerUser(parent.kind.Controller(w.run.engine.controllers))
		child := w.run.engine.newRun(create, facts)
		child.unstored = unstored
		child.mutateAll(ctx, w.run.engine.index[everyGroup].candidates(kind.Resource))
		child.judged = nil
		child.judge(ctx, w.entry, gavelv1.Phase_PHASE_VALIDATE)
		w.run.undecided = append(w.run.undecided, child.undecided...)
		for _, judged := range child.judged {
			for _, finding := range judged.findings {
				key := placedKey(child.request.Object, &rules.Finding{Code: finding.GetCode(), Field: finding.GetField(), Message: finding.GetMessage()})
				if inPod, found := strings.CutPrefix(finding.GetField(), kind.Field("")); found && inPod != "" {
					finding.Field = w.kind.Field(inPod)
				} else if kind.Is(workload.Job) && finding.GetField() != "" {
					finding.Field = "spec.jobTemplate." + finding.GetField()
				}
				children = append(children, childFinding{key, finding})
			}
		}
		unstored = append(unstored, owner{kind, child.request.Object})
	}
	return children
}

func controllerUser(name string) authenticationv1.UserInfo {
	var groups []string
	if namespace, _, err := serviceaccount.SplitUsername(name); err == nil {
		groups = serviceaccount.MakeGroupNames(namespace)
	}
	return authenticationv1.UserInfo{Username: name, Groups: append(groups, user.AllAuthenticated)}
}
