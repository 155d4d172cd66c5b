package policyset

import (
	"cmp"
	"slices"
	"strings"

	"github.com/gavel-policy/gavel/internal/json/strictjson"
	"github.com/gavel-policy/gavel/internal/kube/manifest"
	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
	"github.com/gavel-policy/gavel/rules"
	"github.com/gavel-policy/gavel/server/internal/engine"
)

// clusterSet is the policies that no namespace owns: the files', and those synced objects that fit in with them.
type clusterSet struct {
	files *files
	// offered is what it was made from, and objects what became of that.
	offered, objects []object
	// languages has what each made of its documents, by its name and their digests.
	languages     map[string]*compiled
	revision      string
	engine        *engine.Engine
	entries       []sourcedEntry
	entriesByName map[string][]sourcedEntry
	// languageExceptions may also name the policies of namespaces.
	languageExceptions map[string][]document
	linked
}

// newClusterSet sets each object to the version that serves.
func (f *files) newClusterSet(objects []*object, earlier *clusterSet) *clusterSet {
	if earlier != nil && earlier.files == f && slices.EqualFunc(objects, earlier.offered, (*object).offers) {
		for i, each := range objects {
			*each = earlier.objects[i]
		}
		return earlier
	}
	c := &clusterSet{files: f, offered: copies(objects), languages: map[string]*compiled{}}
	var known map[string]*compiled
	if earlier != nil && earlier.files == f {
		known = earlier.languages
	}
	inOrder := editsLast(objects)
	var l *loader
	for {
		byLanguage := map[string]*compiled{}
		for _, language := range f.languages {
			byLanguage[language.Name()] = c.compileLanguage(language, inOrder, known)
		}
		ranked := enforcedFirst(inOrder)
		if l = f.link(byLanguage, serving(ranked)); !refuseFirst(ranked, l.problems) {
			break
		}
	}
	c.objects, c.entries, c.entriesByName = copies(objects), l.entries, l.entriesByName()
	c.languageExceptions = f.languageExceptions(serving(inOrder))
	c.finish(l, serving(inOrder))
	return c
}

func (c *clusterSet) finish(l *loader, synced []*version) {
	sums := sumsOf(l.clusterWide()...)
	for _, each := range synced {
		sums = append(sums, each.sum)
	}
	for _, policy := range l.policies {
		if l.isInShadow(policy) {
			sums = append(sums, policy.name)
		}
	}
	c.revision = l.sum(sums, revisionBytes)
	var resources []rules.Resource
	for _, other := range l.others {
		if other.isDefinition() {
			resources = append(resources, engine.ResourceOf(other.object))
		}
	}
	entries, exceptions := l.forEngine(c.files.environmentDigest)
	c.engine = engine.New(entries, exceptions, resources, l.Controllers)
	c.linked = l.outcome(c.engine.Entries(), c.entriesByName)
}

// refuseFirst refuses only one of the objects that have problems, since the others' may go with it.
func refuseFirst(objects []*object, problems []manifest.Problem) (refused bool) {
	byFile := byFile(problems)
	for _, each := range objects {
		own := byFile[each.current.File]
		switch {
		case each.serving == nil || len(own) == 0:
			continue
		case own[0].Field == namePath.String():
			each.refuseAll(refusal{reason: gavelv1.SyncedObject_REASON_NAME_TAKEN, problems: own})
		default:
			each.refuse(refusal{reason: gavelv1.SyncedObject_REASON_INVALID, problems: own})
		}
		return true
	}
	return false
}

// compileLanguage compiles the files' documents together with the synced ones that have no mistakes.
func (c *clusterSet) compileLanguage(language *languageDocuments, objects []*object, known map[string]*compiled) *compiled {
	own := slices.DeleteFunc(slices.Clone(objects), func(each *object) bool { return each.current.language != language.Name() })
	for _, each := range own {
		sameName := func(file document) bool {
			return file.object.Kind().GroupKind() == each.current.object.Kind().GroupKind() && file.Namespace == each.current.Namespace && file.Name == each.current.Name
		}
		if at := slices.IndexFunc(language.documents, sameName); at >= 0 && each.serving != nil {
			each.refuseAll(refuseFor(gavelv1.SyncedObject_REASON_NAME_TAKEN, nameTaken(language.documents[at])))
		}
	}
	for {
		if own = slices.DeleteFunc(own, func(each *object) bool { return each.serving == nil }); len(own) == 0 {
			return c.files.byLanguage[language.Name()]
		}
		together, key := &languageDocuments{language.Language, slices.Clone(language.documents)}, []string{language.Name()}
		for _, each := range own {
			together.documents, key = append(together.documents, each.serving.document), append(key, each.serving.key)
		}
		text := strings.Join(key, " ")
		result := cmp.Or(c.languages[text], known[text])
		if result == nil {
			result = c.files.fork().compileLanguage(together)
		}
		if c.languages[text] = result; len(result.problems) == 0 {
			return result
		}
		refuseInLanguage(own, result.problems)
	}
}

// refuseInLanguage first turns to last good versions. A broken template's constraints have problems that are not theirs.
func refuseInLanguage(objects []*object, problems []manifest.Problem) {
	byFile := byFile(problems)
	blamed := slices.DeleteFunc(slices.Clone(objects), func(each *object) bool { return len(byFile[each.current.File]) == 0 })
	if slices.ContainsFunc(blamed, (*object).canFallBack) {
		blamed = slices.DeleteFunc(blamed, func(each *object) bool { return !each.canFallBack() })
	}
	for _, each := range blamed {
		each.refuse(refusal{reason: gavelv1.SyncedObject_REASON_INVALID, problems: byFile[each.current.File]})
	}
	if len(blamed) == 0 {
		// The files load by themselves, so the likeliest cause is the latest change.
		objects[len(objects)-1].refuse(refuseFor(gavelv1.SyncedObject_REASON_INVALID, strictjson.Mistake(nil, "does not load with the policy files: "+problems[0].String())))
	}
}
