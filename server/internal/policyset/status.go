package policyset

import (
	"slices"
	"strings"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/gavel-policy/gavel/internal/kube/factquery"
	"github.com/gavel-policy/gavel/internal/kube/manifest"
	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
	"github.com/gavel-policy/gavel/server/internal/engine"
)

// linked is what there is to say of policies that were checked against each other.
type linked struct {
	exceptions   []*gavelv1.ExceptionOutline
	fileWarnings []manifest.Problem
	// synced has, by the File of a serving version, all of its status that does not depend on other versions.
	synced          map[string]*gavelv1.SyncedObject
	readsNamespaces bool
}

// forEngine copies the entries, which an engine changes. It changes only a namespace's exceptions, which linkNamespace has copied.
func (l *loader) forEngine(environmentDigest string) (entries []*engine.Entry, exceptions []*engine.Exception) {
	digests := l.ruleDigests(environmentDigest)
	for _, entry := range l.entries {
		own := *entry.Entry
		own.Digest = digests[entry.Name]
		entries = append(entries, &own)
	}
	for _, exception := range l.exceptions {
		exceptions = append(exceptions, exception.Exception)
	}
	return entries, exceptions
}

// outcome is given the entries as an engine has prepared them, and the cluster's rules.
func (l *loader) outcome(prepared []*engine.Entry, cluster map[string][]sourcedEntry) linked {
	result := linked{synced: map[string]*gavelv1.SyncedObject{}}
	statusOf := func(file string) *gavelv1.SyncedObject {
		if result.synced[file] == nil {
			result.synced[file] = &gavelv1.SyncedObject{}
		}
		return result.synced[file]
	}
	// With objects synced, what a file is refused for is only what it was warned of without them.
	for _, warning := range sortProblems(slices.Concat(l.warnings, l.problems)) {
		if warning.Warning = true; strings.HasPrefix(warning.File, syncedPrefix) {
			statusOf(warning.File).Warnings = append(statusOf(warning.File).Warnings, validText(warning.Message))
		} else {
			result.fileWarnings = append(result.fileWarnings, warning)
		}
	}
	own, byName := l.entriesByName(), map[string][]*engine.Entry{}
	for _, entry := range prepared {
		byName[entry.Name] = append(byName[entry.Name], entry)
		reads := entry.Reads()
		result.readsNamespaces = result.readsNamespaces || slices.ContainsFunc(reads, func(read *gavelv1.Read) bool { return factquery.KindOf(read.GetKind()) == factquery.NamespaceKind })
		if sources := own[entry.Name]; len(sources) > 0 && sources[0].source.isSynced && sources[0].source.isOwn() && len(reads) > 0 {
			status := statusOf(sources[0].source.File)
			status.Reads = reads
			status.Interests = slices.DeleteFunc(entry.Interests(), func(interest *gavelv1.Interest) bool { return !interest.GetSideEffects() })
		}
	}
	for _, exception := range l.exceptions {
		outline := &gavelv1.ExceptionOutline{Name: exception.Name, Rules: exception.Rules, Owner: exception.Owner, DependsOnRequest: exception.DependsOnRequest()}
		if result.exceptions = append(result.exceptions, outline); !exception.Expires.IsZero() {
			outline.Expires = timestamppb.New(exception.Expires)
		}
		if exception.source.isSynced && exception.source.isOwn() {
			statusOf(exception.source.File).Expires = outline.GetExpires()
			describeException(statusOf(exception.source.File), exception, byName, cluster)
		}
	}
	return result
}

func describeException(status *gavelv1.SyncedObject, exception sourcedException, prepared map[string][]*engine.Entry, cluster map[string][]sourcedEntry) {
	namesRule := false
	for _, name := range exception.Rules {
		_, inCluster := cluster[name]
		namesRule = namesRule || inCluster || len(prepared[name]) > 0
		for _, entry := range prepared[name] {
			status.Reads = append(status.Reads, entry.ReadsFor(exception.Exception)...)
		}
	}
	if !namesRule {
		status.Reason, status.Problems, status.Warnings = gavelv1.SyncedObject_REASON_NO_SUCH_RULE, status.GetWarnings(), nil
	}
}

// statusOf is nil for an object that is enforced, and of which there is no more to say.
func (l *linked) statusOf(o *object) *gavelv1.SyncedObject {
	loaded := l.synced[o.current.File]
	if loaded == nil && o.serving == o.current {
		return nil
	}
	status := &gavelv1.SyncedObject{Uid: o.current.uid, Kind: o.current.Kind, Namespace: o.current.Namespace, Name: o.current.Name}
	if o.serving != nil {
		status.EnforcedGeneration = o.serving.generation
	}
	if o.serving == o.current {
		status.Reason, status.Problems, status.Warnings = loaded.GetReason(), loaded.GetProblems(), loaded.GetWarnings()
		status.Reads, status.Interests, status.Expires = loaded.GetReads(), loaded.GetInterests(), loaded.GetExpires()
		return status
	}
	status.Reason = o.refusal.reason
	for _, problem := range sortProblems(slices.Clone(o.refusal.problems)) {
		status.Problems = append(status.Problems, validText(problem.Message))
	}
	return status
}

func validText(text string) string { return strings.ToValidUTF8(text, "\uFFFD") }
