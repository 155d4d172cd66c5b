package gatekeeper

import (
	"encoding/json"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/gavel-policy/gavel/internal/json/strictjson"
	"github.com/gavel-policy/gavel/rules/gatekeeper/internal/match"
)

const configName = "config"

type configSpec struct {
	Match match.Exclusions `json:"match"`
	Sync  struct {
		SyncOnly []metav1.GroupVersionKind `json:"syncOnly"`
	} `json:"sync"`
	// These two only set what Gatekeeper logs.
	Validation json.RawMessage `json:"validation"`
	Readiness  json.RawMessage `json:"readiness"`
}

// loadConfig reads the Config and the SyncSets.
func (l *loader) loadConfig() {
	for _, source := range l.byGroup[configGroup] {
		var spec configSpec
		switch {
		case source.Name() != configName:
			l.refuse(source, field.Invalid(namePath, source.Name(), `a Config must be named "config"`))
		case l.refuse(source, strictjson.Decode(source.root().Member("spec"), &spec, specPath)...), l.refuse(source, spec.Match.Check(matchPath)...):
		default:
			l.exclusions = spec.Match
			l.sync(source, spec.Sync.SyncOnly, specPath.Child("sync", "syncOnly"))
		}
	}
	for _, source := range l.byGroup[syncSetGroup] {
		var spec struct {
			GVKs []metav1.GroupVersionKind `json:"gvks"`
		}
		if !l.refuse(source, strictjson.Decode(source.root().Member("spec"), &spec, specPath)...) {
			l.sync(source, spec.GVKs, specPath.Child("gvks"))
		}
	}
}

func (l *loader) sync(source document, listed []metav1.GroupVersionKind, path *field.Path) {
	for i, kind := range listed {
		if kind.Version == "" || kind.Kind == "" {
			l.refuse(source, field.Required(path.Index(i), "a version and a kind"))
			continue
		}
		l.synced = append(l.synced, schema.GroupVersionKind(kind))
	}
}
