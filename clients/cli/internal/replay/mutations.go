package replay

import (
	"cmp"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/gavel-policy/gavel/clients/cli/internal/traffic"
	"github.com/gavel-policy/gavel/internal/stored/record"
	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
)

const (
	// requestTimeout is the API server's default: both phases of a request fall within it.
	requestTimeout = time.Minute
	// maxMutationBytes bounds what is remembered. Past it, validations are replayed as if alone.
	maxMutationBytes      = 16 << 20
	mutationOverheadBytes = 1 << 10
)

// requestKey is alike in both phases of a request. Their uids are not: the API server makes one for each call.
type requestKey struct {
	write
	namespace, name, user, replaces string
	dryRun                          bool
}

func keyOf(entry *traffic.Entry, about *subject) requestKey {
	name := about.name
	if about.operation == gavelv1.Operation_OPERATION_CREATE {
		// The name is generated between the phases.
		name = cmp.Or(about.object.Get("metadata", "generateName").Text(), name)
	}
	return requestKey{
		write: about.write, namespace: strings.Clone(about.namespace), name: strings.Clone(name), user: entry.Admission.GetUser().GetName(),
		replaces: strings.Clone(about.oldObject.Get("metadata", "resourceVersion").Text()), dryRun: entry.Admission.GetDryRun(),
	}
}

// mutation is what a record of the mutate phase hands on to that of the validate phase.
type mutation struct {
	key   requestKey
	time  time.Time
	facts []record.Fact
	// patched says that the recorded decision changed the object.
	patched bool
	// recorded and proposed are the object after either set's mutations. They are nil when equal.
	recorded, proposed []byte
	rules              []string
	// unknown is set when the proposed mutations could not be followed.
	unknown []*gavelv1.Finding
	bytes   int
}

// recentMutations keeps the latest mutation for each key. Requests that share a key, as the pods of
// one ReplicaSet do, are alike enough to share it.
type recentMutations struct {
	byKey map[requestKey]*mutation
	// queue has the oldest first.
	queue []*mutation
	bytes int
}

func (r *recentMutations) find(key requestKey, now time.Time) *mutation {
	if found := r.byKey[key]; found != nil && now.Sub(found.time).Abs() <= requestTimeout {
		return found
	}
	return nil
}

func (r *recentMutations) add(key requestKey, added *mutation) {
	// A reinvocation is given the first call's output, and so hides what the first call did.
	if first := r.find(key, added.time); first != nil && first.patched && !added.patched && (first.proposed != nil || first.unknown != nil) {
		return
	}
	added.key, added.bytes = key, mutationOverheadBytes+len(added.recorded)+len(added.proposed)
	for _, fact := range added.facts {
		added.bytes += proto.Size(fact.Fact)
	}
	if r.byKey == nil {
		r.byKey = map[requestKey]*mutation{}
	}
	r.byKey[key], r.queue, r.bytes = added, append(r.queue, added), r.bytes+added.bytes
	for len(r.queue) > 1 && (r.bytes > maxMutationBytes || added.time.Sub(r.queue[0].time) > requestTimeout) {
		oldest := r.queue[0]
		if r.byKey[oldest.key] == oldest {
			delete(r.byKey, oldest.key)
		}
		r.queue[0], r.queue, r.bytes = nil, r.queue[1:], r.bytes-oldest.bytes
	}
}
