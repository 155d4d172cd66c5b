package policyset

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"path"
	"runtime"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/gavel-policy/gavel/internal/json/jsondoc"
	"github.com/gavel-policy/gavel/internal/json/strictjson"
	"github.com/gavel-policy/gavel/internal/kube/manifest"
	"github.com/gavel-policy/gavel/internal/stored/policyapi"
	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
)

// syncedPrefix begins what stands for a synced object's file in messages.
const syncedPrefix = "<cluster>/"

// version is one generation of an object. It is compiled once, and never changes.
type version struct {
	document
	// compiled is nil for a language's document that compiles together with the language's others.
	*compiled
	language string
	// key is the same only for the same text and mode.
	key        string
	uid        string
	created    string
	generation int64
	// bytes is the size of a namespaced object's spec.
	bytes int
}

// object is a synced object, and what becomes of it in one policy set.
type object struct {
	current, lastGood *version
	// hasLoaded says that the current version is the last good one. Then lastGood is nil.
	hasLoaded bool
	// serving is one of those, or nil.
	serving *version
	// refusal is why the current version is not serving.
	refusal refusal
}

type refusal struct {
	reason gavelv1.SyncedObject_Reason
	// errs are problems that have yet to be given their document.
	errs     field.ErrorList
	problems []manifest.Problem
}

func refuseFor(reason gavelv1.SyncedObject_Reason, err *field.Error) refusal {
	return refusal{reason: reason, errs: field.ErrorList{err}}
}

func (o *object) canFallBack() bool { return o.serving == o.current && o.lastGood != nil }

// refuse takes the serving version out, and turns to the last good one if that is another.
func (o *object) refuse(why refusal) {
	fallsBack := o.canFallBack()
	if o.refuseAll(why); fallsBack {
		o.serving = o.lastGood
	}
}

func (o *object) refuseAll(why refusal) {
	if o.serving == o.current {
		for _, err := range why.errs {
			why.problems = append(why.problems, o.current.Problem(err))
		}
		o.refusal = why
	}
	o.serving = nil
}

func (o *object) offers(other object) bool {
	return o.current == other.current && o.lastGood == other.lastGood
}

// refuseWhile goes on to the last good version, and then to none, for as long as there is a reason.
func (o *object) refuseWhile(whyNot func(*version) refusal) {
	for o.serving != nil {
		why := whyNot(o.serving)
		if why.errs == nil {
			return
		}
		o.refuse(why)
	}
}

// editsLast puts last the objects whose current version is not known to be good, but an earlier one is.
// Such an edit is the one to give way in a conflict, however old its object is.
func editsLast(objects []*object) []*object {
	isEdited := func(o *object) bool { return o.lastGood != nil }
	return slices.Concat(slices.DeleteFunc(slices.Clone(objects), isEdited), slices.DeleteFunc(slices.Clone(objects), func(o *object) bool { return !isEdited(o) }))
}

// enforcedFirst orders objects for a conflict, in which the later gives way: a version that has been enforced
// comes before one that has not, and a policy in shadow comes last.
func enforcedFirst(objects []*object) []*object {
	rank := func(o *object) int {
		switch {
		case o.current.inShadow:
			return 2
		case o.hasLoaded, o.serving == o.lastGood:
			return 0
		default:
			return 1
		}
	}
	return slices.SortedStableFunc(slices.Values(objects), func(a, b *object) int { return rank(a) - rank(b) })
}

func copies(objects []*object) (values []object) {
	for _, each := range objects {
		values = append(values, *each)
	}
	return values
}

func serving(objects []*object) (versions []*version) {
	for _, each := range objects {
		if each.serving != nil {
			versions = append(versions, each.serving)
		}
	}
	return versions
}

// versions compiles each text once. Its keys are hashes, which keep no snapshot in memory.
type versions map[[sha256.Size]byte]*version

func versionKey(snapshot *policyapi.Snapshot, text string) [sha256.Size]byte {
	if len(snapshot.Languages) > 0 {
		text += fmt.Sprint(snapshot.Languages)
	}
	return sha256.Sum256([]byte(text))
}

// readSnapshot returns the objects, the oldest first. It compiles only the versions that are not known.
func (f *files) readSnapshot(snapshot *policyapi.Snapshot, known versions) (objects []*object, _ versions) {
	read := make(versions, len(snapshot.Objects))
	var compiling errgroup.Group
	compiling.SetLimit(runtime.GOMAXPROCS(0))
	versionOf := func(text string) *version {
		if text == "" {
			return nil
		}
		key := versionKey(snapshot, text)
		if read[key] = cmp.Or(read[key], known[key]); read[key] == nil {
			added := &version{key: fmt.Sprintf("%x", key)}
			read[key] = added
			compiling.Go(func() error {
				f.compileVersion(added, strings.Clone(text), snapshot.Languages)
				return nil
			})
		}
		return read[key]
	}
	for _, texts := range snapshot.Objects {
		each := &object{current: versionOf(texts.Current), hasLoaded: texts.LastGood == texts.Current}
		if objects = append(objects, each); !each.hasLoaded {
			each.lastGood = versionOf(texts.LastGood)
		}
	}
	_ = compiling.Wait() // A version holds its own problems.
	objects = slices.DeleteFunc(objects, func(each *object) bool { return each.current == nil })
	for _, each := range objects {
		if good := each.lastGood; good != nil && (good.File != each.current.File || good.compiled != nil && len(good.problems) > 0) {
			each.lastGood = nil
		}
		if each.serving = each.current; each.current.compiled != nil && len(each.current.problems) > 0 {
			each.refuse(refusal{reason: gavelv1.SyncedObject_REASON_INVALID, problems: each.current.problems})
		}
	}
	slices.SortStableFunc(objects, func(a, b *object) int {
		return cmp.Or(cmp.Compare(a.current.created, b.current.created), cmp.Compare(a.current.File, b.current.File))
	})
	return objects, read
}

// compileVersion survives anything, since one object must not keep the others from loading.
func (f *files) compileVersion(v *version, text string, modes map[string]policyapi.Mode) {
	source, err := manifest.FromJSON("", text)
	if err == nil {
		v.document, err = newDocument(source)
	}
	if err != nil {
		// Too deep, perhaps. It must still be known by its name.
		head, _ := policyapi.ParseObject(text)
		source = &manifest.Document{APIVersion: head.APIVersion, Kind: head.Kind, Namespace: head.Namespace, Name: head.Name}
		v.document, v.uid, v.generation = document{Document: source}, string(head.UID), head.Generation
	} else {
		metadata := (*jsondoc.Document)(v.object).Root().Member("metadata")
		v.uid, v.created, v.generation = metadata.Member("uid").Text(), metadata.Member("creationTimestamp").Text(), metadata.Member("generation").Int()
	}
	v.isSynced, source.File = true, syncedPrefix+path.Join(source.Kind, source.Namespace, source.Name)
	refuse := func(why string) {
		v.compiled = &compiled{problems: []manifest.Problem{v.Problem(strictjson.Mistake(nil, why))}}
	}
	defer func() {
		if panicked := recover(); panicked != nil {
			refuse(fmt.Sprint("compiling it panicked: ", panicked))
		}
	}()
	if err != nil {
		refuse(manifest.ProblemOf(err).Message)
		return
	}
	if _, isOwn := policyapi.ResourceOf(source.APIVersion, source.Kind); isOwn {
		v.compiled, v.bytes = f.compileAlone(v.document), v.specBytes()
		v.lintOnce()
		return
	}
	at := slices.IndexFunc(f.languages, func(language *languageDocuments) bool {
		return modes[language.Name()] != "" && language.Owns(v.object.Kind())
	})
	if at < 0 {
		refuse("no synced language of this server has this kind")
		return
	}
	v.language = f.languages[at].Name()
	v.inShadow = modes[v.language] != policyapi.Enforce
	f.confineVersion(v, f.languages[at].Language)
}

// lintOnce then lets go of all that the slow checks hold.
func (c *compiled) lintOnce() {
	if len(c.problems) == 0 {
		c.lint()
	}
	for _, entry := range c.entries {
		entry.Rule.Lint = nil
	}
}
