package policyset

import (
	"fmt"
	"slices"

	"github.com/gavel-policy/gavel/internal/json/strictjson"
	"github.com/gavel-policy/gavel/internal/stored/policyapi"
	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
	"github.com/gavel-policy/gavel/server/internal/engine"
)

// namespaceSet is one namespace's own policies. A change elsewhere leaves it as it is.
type namespaceSet struct {
	versions []*version
	// cluster is what its exceptions were checked against. It is nil if there are none.
	cluster *clusterSet
	digest  string
	engine  *engine.Namespace
	linked
}

// checkNamespace returns all that a namespace's files come to.
func (f *files) checkNamespace(versions []*version, cluster []sourcedEntry) *compiled {
	l := f.linkNamespace(versions, cluster)
	for i, each := range versions {
		l.refuse(each.document, slices.Concat(f.whyNoRoom(each, versions[:i]).errs, f.whyTooLarge(each, versions[:i]).errs)...)
	}
	for _, exception := range l.exceptions {
		if err := l.checkLifetime(exception); err != nil {
			l.refuse(exception.source, err)
		}
	}
	return l.compiled
}

// whyNoRoom holds an object against those that its namespace already has.
func (f *files) whyNoRoom(added *version, earlier []*version) refusal {
	if taken := f.whyTakenByFile(added); taken.errs != nil {
		return taken
	}
	count, isException := 0, added.Kind == policyapi.NamespacedException
	for _, other := range earlier {
		if isException != (other.Kind == policyapi.NamespacedException) {
			continue
		}
		// Whether its own kinds may share a name is each language's business.
		if count++; other.Name == added.Name && (other.Kind == added.Kind || other.language != added.language) {
			return refuseFor(gavelv1.SyncedObject_REASON_NAME_TAKEN, nameTaken(other.document))
		}
	}
	if count >= f.Limits.MaxObjects {
		counted := added.Kind + "s"
		if !isException && slices.ContainsFunc(append(slices.Clip(earlier), added), func(v *version) bool { return v.confinedBy != nil }) {
			counted = "policies"
		}
		return refuseFor(gavelv1.SyncedObject_REASON_LIMIT_EXCEEDED, strictjson.Mistake(nil,
			fmt.Sprintf("the namespace already has %d %s, which is the platform's limit", count, counted)))
	}
	return refusal{}
}

// largestPerNamespace is how many specs of the largest size a namespace has room for. Compiled, each takes megabytes.
const largestPerNamespace = 4

func (f *files) whyTooLarge(added *version, earlier []*version) refusal {
	total, limit := added.bytes, largestPerNamespace*f.Limits.MaxBytes
	for _, other := range earlier {
		total += other.bytes
	}
	if total <= limit {
		return refusal{}
	}
	return refuseFor(gavelv1.SyncedObject_REASON_LIMIT_EXCEEDED, strictjson.Mistake(specPath,
		fmt.Sprintf("with it, the namespace's policies have %d bytes as JSON, and the platform's limit is %d", total, limit)))
}

// linkNamespace checks the exceptions against the rules that they may name, and gives them those rules' full names.
// Its messages tell nothing of other namespaces.
func (f *files) linkNamespace(versions []*version, cluster []sourcedEntry) *loader {
	l := f.fork()
	for _, each := range versions {
		l.add(each.compiled)
	}
	if len(l.exceptions) == 0 {
		return l
	}
	byName := l.entriesByName()
	for _, entry := range l.entries {
		byName[entry.source.Name] = append(byName[entry.source.Name], entry)
	}
	for _, entry := range cluster {
		if entry.AllowNamespacedExceptions {
			byName[entry.Name] = append(byName[entry.Name], entry)
		}
	}
	l.checkExceptions(byName, func(hint string) string {
		return " that it can excuse; name a NamespacedRule of this namespace, or a Rule that says allowNamespacedExceptions: true" + hint
	})
	for i, exception := range l.exceptions {
		resolved := *exception.Exception
		resolved.Rules = nil
		for _, name := range exception.Rules {
			for _, entry := range byName[name] {
				resolved.Rules = append(resolved.Rules, entry.Name)
			}
		}
		l.exceptions[i].Exception = &resolved
	}
	return l
}

// chooseInNamespace settles which version of each object serves. Where there are too many, the oldest stay.
// Where they are too large, an edit gives way first.
func (f *files) chooseInNamespace(namespace string, objects []*object) []*version {
	counted := slices.Clone(f.byNamespace[namespace])
	for _, each := range objects {
		each.refuseWhile(func(v *version) refusal {
			if len(v.exceptions) == 0 || f.checkLifetime(v.exceptions[0]) == nil {
				return refusal{}
			}
			return refuseFor(gavelv1.SyncedObject_REASON_INVALID, f.checkLifetime(v.exceptions[0]))
		})
		if each.refuseWhile(func(v *version) refusal { return f.whyNoRoom(v, counted) }); each.serving != nil {
			counted = append(counted, each.serving)
		}
	}
	chosen := slices.Clone(f.byNamespace[namespace])
	for _, each := range editsLast(objects) {
		if each.refuseWhile(func(v *version) refusal { return f.whyTooLarge(v, chosen) }); each.serving != nil {
			chosen = append(chosen, each.serving)
		}
	}
	return slices.Concat(f.byNamespace[namespace], serving(objects))
}

func (f *files) newNamespaceSet(versions []*version, cluster *clusterSet, earlier *namespaceSet) *namespaceSet {
	versions = cluster.withExceptions(versions, earlier)
	if earlier != nil && slices.Equal(earlier.versions, versions) && (earlier.cluster == nil || earlier.cluster == cluster) {
		return earlier
	}
	l := f.linkNamespace(versions, cluster.entries)
	n := &namespaceSet{versions: versions}
	if len(l.exceptions) > 0 {
		n.cluster = cluster
	}
	// The limits decide what a rule matches, and what it may cost.
	environment := fmt.Sprint(f.environmentDigest, f.Limits.Resources, f.Limits.MaxCost)
	sums := []string{environment}
	for _, each := range versions {
		if sums = append(sums, policyapi.QualifiedName(each.Namespace, each.sum)); each.inShadow {
			sums = append(sums, each.qualifiedName())
		}
	}
	n.digest = l.sum(sums, ruleDigestBytes)
	entries, exceptions := l.forEngine(environment)
	n.engine = cluster.engine.NewNamespace(entries, exceptions, n.digest)
	n.linked = l.outcome(n.engine.Entries(), cluster.entriesByName)
	return n
}
