package policyset

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"slices"
)

const (
	revisionBytes   = 4
	ruleDigestBytes = 8
)

// digests hashes the whole set, and what each rule depends on. Both go by what the documents say,
// not by their order, layout or files.
func (l *loader) digests() (revision string, byRule map[string]string) {
	var all, shared []string
	own := map[string][]string{}
	hash := func(source document) string {
		canonical, _ := source.object.Unstructured().MarshalJSON() // What was parsed as JSON encodes again.
		all = append(all, fmt.Sprintf("%x", sha256.Sum256(canonical)))
		return all[len(all)-1]
	}
	for _, source := range slices.Concat(l.ruleDocuments, l.policyDocuments) {
		rule := cmp.Or(source.object.Text("spec", "policyName"), source.Name)
		own[rule] = append(own[rule], hash(source))
	}
	for _, exception := range l.exceptions {
		digest := hash(exception.source)
		for _, rule := range exception.Rules {
			own[rule] = append(own[rule], digest)
		}
	}
	// Any module may read any of these.
	for _, source := range l.others {
		shared = append(shared, hash(source))
	}
	environment := l.sum(shared, sha256.Size)
	byRule = map[string]string{}
	for rule, digests := range own {
		byRule[rule] = l.sum(append(digests, environment), ruleDigestBytes)
	}
	return l.sum(all, revisionBytes), byRule
}

func (l *loader) sum(digests []string, bytes int) string {
	slices.Sort(digests)
	sum := sha256.Sum256(fmt.Appendf(nil, "%q %q %q", l.Build, l.CEL.KubernetesVersion, digests))
	return hex.EncodeToString(sum[:bytes])
}
