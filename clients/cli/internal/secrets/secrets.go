// Package secrets keeps the values of Secrets out of what a command prints.
package secrets

import (
	"encoding/base64"
	"encoding/json"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	kjson "k8s.io/apimachinery/pkg/util/json"

	"github.com/gavel-policy/gavel/internal/json/jsondoc"
)

// Placeholder stands where a value was.
const Placeholder = "[redacted]"

// A value shorter than this is hidden only as a whole word, since "a" is part of most messages.
const shortValueBytes = 4

var valueFields = []string{"data", "stringData"}

// IsSecret reports whether objects of a kind are Secrets.
func IsSecret(apiVersion, kind string) bool { return apiVersion == "v1" && kind == "Secret" }

// Values are the values of some Secrets, in each spelling that a message may use.
type Values struct{ spellings []string }

// Add collects the values of a Secret.
func (v *Values) Add(secretJSON string) {
	secret, err := jsondoc.Parse(secretJSON)
	if err != nil {
		return
	}
	for _, field := range valueFields {
		for _, member := range secret.Root().Member(field).Children() {
			written, _ := member.ScalarText()
			plain := written
			if decoded, err := base64.StdEncoding.DecodeString(written); field == "data" && err == nil {
				plain = string(decoded)
			}
			quoted := strconv.Quote(plain)
			v.spellings = append(v.spellings, written, plain, strings.TrimSpace(plain), quoted[1:len(quoted)-1], base64.StdEncoding.EncodeToString([]byte(plain)))
		}
	}
	v.spellings = append(v.spellings, secret.Root().Get("metadata", "annotations", corev1.LastAppliedConfigAnnotation).Text())
	// Longest first, so that hiding a part of a value does not keep the whole from being found.
	slices.SortFunc(v.spellings, func(a, b string) int { return len(b) - len(a) })
}

// Empty reports whether no Secret was added.
func (v *Values) Empty() bool { return len(v.spellings) == 0 }

var words = regexp.MustCompile(`[\pL\pN]+`)

// Hide replaces the values in text.
func (v *Values) Hide(text string) string {
	var pairs []string
	for _, spelling := range v.spellings {
		if len(spelling) >= shortValueBytes && strings.Contains(text, spelling) {
			pairs = append(pairs, spelling, Placeholder)
		}
	}
	if pairs != nil {
		text = strings.NewReplacer(pairs...).Replace(text)
	}
	if v.Empty() {
		return text
	}
	return words.ReplaceAllStringFunc(text, func(word string) string {
		if len(word) < shortValueBytes && slices.Contains(v.spellings, word) {
			return Placeholder
		}
		return word
	})
}

// HidePair returns two versions of a Secret without their values. Which values differ still shows.
func HidePair(before, after []byte) (hiddenBefore, hiddenAfter []byte) {
	var values Values
	values.Add(string(before))
	values.Add(string(after))
	var old, current map[string]any
	if kjson.Unmarshal(before, &old) != nil || kjson.Unmarshal(after, &current) != nil {
		return []byte("{}"), []byte("{}")
	}
	for _, field := range valueFields {
		oldValues, _ := old[field].(map[string]any)
		currentValues, _ := current[field].(map[string]any)
		hiddenOld, hiddenCurrent := map[string]any{}, map[string]any{}
		for key := range oldValues {
			hiddenOld[key] = Placeholder
		}
		for key, value := range currentValues {
			hiddenCurrent[key] = Placeholder
			if was, had := oldValues[key].(string); had && was != value {
				hiddenCurrent[key] = "[redacted, changed]"
			}
		}
		replace(old, field, hiddenOld)
		replace(current, field, hiddenCurrent)
	}
	return values.encode(old), values.encode(current)
}

func replace(secret map[string]any, field string, hidden map[string]any) {
	if _, has := secret[field]; has {
		secret[field] = hidden
	}
}

// encode also hides values that were copied into labels or annotations.
func (v *Values) encode(secret map[string]any) []byte {
	metadata, _ := secret["metadata"].(map[string]any)
	for _, field := range []string{"labels", "annotations"} {
		pairs, _ := metadata[field].(map[string]any)
		for key, value := range maps.All(pairs) {
			if text, isText := value.(string); isText {
				pairs[key] = v.Hide(text)
			}
		}
	}
	text, _ := json.Marshal(secret) // It came from JSON.
	return text
}
