package defaults

import (
	"regexp"

	corev1 "k8s.io/api/core/v1"
)

// The grammar of an image reference.
const (
	hostLabel   = `[a-zA-Z0-9](?:[a-zA-Z0-9-]*[a-zA-Z0-9])?`
	registry    = `(?:` + hostLabel + `(?:\.` + hostLabel + `)*|\[[a-fA-F0-9:]+\])(?::\d+)?`
	pathSegment = `[a-z0-9]+(?:(?:[._]|__|-+)[a-z0-9]+)*`
	digest      = `@(?:sha256:[a-f0-9]{64}|sha384:[a-f0-9]{96}|sha512:[a-f0-9]{128})`
)

var (
	latestImage = regexp.MustCompile(`^(?:` + registry + `/)?` + pathSegment + `(?:/` + pathSegment + `)*(?::latest(?:` + digest + `)?)?$`)
	imageID     = regexp.MustCompile(`^[a-f0-9]{64}$`)
)

// pullPolicy is Always for a well-formed reference whose tag is "latest", or that has neither tag nor digest.
func pullPolicy(image string) corev1.PullPolicy {
	if latestImage.MatchString(image) && !imageID.MatchString(image) {
		return corev1.PullAlways
	}
	return corev1.PullIfNotPresent
}
