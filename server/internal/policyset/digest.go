package policyset

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"slices"

	"github.com/gavel-policy/gavel/internal/kube/manifest"
)

const (
	revisionBytes      = 4
	ruleDigestBytes    = 8
	contentDigestBytes = 8
)

// documentSums remembers each document's hash, which goes by what it says and not by its layout.
type documentSums map[*manifest.Document]string

func (sums documentSums) of(sources ...document) (digests []string) {
	for _, source := range sources {
		if sums[source.Document] == "" {
			canonical, _ := source.object.Unstructured().MarshalJSON() // What was parsed as JSON encodes again.
			sums[source.Document] = fmt.Sprintf("%x", sha256.Sum256(canonical))
		}
		digests = append(digests, sums[source.Document])
	}
	return digests
}

func (d *documents) all() []document {
	all := slices.Concat(d.ruleDocuments, d.exceptionDocuments, d.others)
	for _, language := range d.languages {
		all = append(all, language.documents...)
	}
	return all
}

// contentDigest hashes the documents alone, so every build gives the same.
func (l *loader) contentDigest() string {
	digests := l.sums.of(l.all()...)
	slices.Sort(digests)
	sum := sha256.Sum256(fmt.Appendf(nil, "%q", digests))
	return hex.EncodeToString(sum[:contentDigestBytes])
}

// digests hashes the whole set, and what each rule depends on. Neither depends on
// the order of the documents, or on their files.
func (l *loader) digests() (revision string, byRule map[string]string) {
	hash := l.sums.of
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
	all := hash(l.all()...)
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
