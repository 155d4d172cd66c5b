package policyset

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"slices"

	"github.com/gavel-policy/gavel/internal/kube/manifest"
)

const (
	revisionBytes   = 4
	ruleDigestBytes = 8
)

// digests hashes the whole set, and what each rule depends on. Both go by what the documents say,
// not by their order, layout or files.
func (l *loader) digests() (revision string, byRule map[string]string) {
	sums := map[*manifest.Document]string{}
	hash := func(sources ...document) (digests []string) {
		for _, source := range sources {
			if sums[source.Document] == "" {
				canonical, _ := source.object.Unstructured().MarshalJSON() // What was parsed as JSON encodes again.
				sums[source.Document] = fmt.Sprintf("%x", sha256.Sum256(canonical))
			}
			digests = append(digests, sums[source.Document])
		}
		return digests
	}
	own := map[string][]string{}
	for _, policy := range l.policies {
		own[policy.name] = append(own[policy.name], hash(policy.documents...)...)
	}
	for _, exception := range l.exceptions {
		for _, rule := range exception.Rules {
			own[rule] = append(own[rule], hash(exception.source)...)
		}
	}
	// Any module may read any of these.
	environment := l.sum(hash(l.others...), sha256.Size)
	all := hash(slices.Concat(l.ruleDocuments, l.exceptionDocuments, l.others)...)
	for _, language := range l.languages {
		all = append(all, hash(language.documents...)...)
	}
	byRule = map[string]string{}
	for rule, digests := range own {
		byRule[rule] = l.sum(append(digests, environment), ruleDigestBytes)
	}
	return l.sum(all, revisionBytes), byRule
}

func (l *loader) sum(digests []string, bytes int) string {
	slices.Sort(digests)
	sum := sha256.Sum256(fmt.Appendf(nil, "%q %q %q %q", l.Build, l.CEL.KubernetesVersion, l.Controllers, digests))
	return hex.EncodeToString(sum[:bytes])
}
