package manifest

import (
	"bytes"
	"errors"
	"io"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/gavel-policy/gavel/internal/json/jsondoc"
)

// This file knows what else lies among manifests.

// isKustomization reports whether a document is for kustomize, and never reaches a cluster. Its type is optional.
func isKustomization(file string, object map[string]any) bool {
	apiVersion, _ := object["apiVersion"].(string)
	if apiVersion != "" {
		return strings.HasPrefix(apiVersion, "kustomize.config.k8s.io/")
	}
	named := slices.Contains([]string{"kustomization.yaml", "kustomization.yml", "kustomization"}, strings.ToLower(filepath.Base(file)))
	return object["kind"] == "Kustomization" || named && (object["kind"] == nil || object["kind"] == "Component")
}

// readHidden passes over a file that holds no Kubernetes object, such as a CI system's settings.
// Its mistakes count as soon as anything in it may be meant as one.
func (r reader) readHidden(file io.Reader) bool {
	text, err := io.ReadAll(transform.NewReader(file, unicode.BOMOverride(unicode.UTF8.NewDecoder())))
	if err != nil {
		return r.fail(fileError(r.file, err))
	}
	if !bytes.Contains(bytes.ToLower(text), []byte("apiversion")) && !policyKind.Match(text) {
		return true
	}
	onlyStrays := reader{r.file, func(_ *Document, err error) bool {
		mistake, _ := errors.AsType[*Error](err)
		return mistake != nil && mistake.untyped
	}, r.aliases}.read(bytes.NewReader(text))
	return onlyStrays || r.read(bytes.NewReader(text))
}

// policyKind finds a policy whose apiVersion was forgotten.
var policyKind = regexp.MustCompile(`\bkind["']?:\s*["']?(Rule|Exception|\w+AdmissionPolicy(Binding)?)\b`)

// Encrypted is what to tell of a document that IsEncrypted.
const Encrypted = "it is encrypted with SOPS; decrypt it first, or leave the file out"

// IsEncrypted reports whether SOPS has replaced values of the document.
func (d *Document) IsEncrypted() bool {
	parsed, err := jsondoc.Parse(string(d.JSON))
	return err == nil && parsed.Root().Member("sops").Kind() == jsondoc.Object
}

// whatElse says what a document without a type is, if that can be told.
func whatElse(file string, object map[string]any) string {
	_, encrypted := object["sops"].(map[string]any)
	switch name := strings.ToLower(filepath.Base(file)); {
	case encrypted:
		return "; " + Encrypted
	case object["Pulled"] != nil || object["Digest"] != nil:
		return `; Helm prints these "Pulled:" and "Digest:" lines when it fetches a chart, so run helm pull first and render the local copy`
	case name == "chart.yaml" || strings.HasPrefix(name, "values"):
		return "; if the file is part of a Helm chart, give the output of helm template instead"
	default:
		return ""
	}
}
