package policyapi

import (
	"bytes"
	"encoding/json"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kjson "k8s.io/apimachinery/pkg/util/json"
)

// ConditionReady is the one condition of a policy object.
const ConditionReady = "Ready"

// Object is a policy object of any language, as a cluster stores it.
type Object struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`

	Spec json.RawMessage `json:"spec,omitempty"`
	// Status is empty for another language's object.
	Status Status `json:"status,omitzero"`
}

// Status is what the adapters say of one of Gavel's own objects.
type Status struct {
	ObservedGeneration int64              `json:"observedGeneration"`
	Conditions         []metav1.Condition `json:"conditions"`
	// Mode is that of a rule's enforced version. It is null if there is none.
	Mode *string `json:"mode"`
	// Warnings are those of gavel lint.
	Warnings []string  `json:"warnings"`
	LastGood *LastGood `json:"lastGood"`
}

// LastGood is the newest version that loaded. It serves while a later one does not.
type LastGood struct {
	Generation int64 `json:"generation"`
	// Spec is JSON text, so that a merge patch replaces it whole.
	Spec string `json:"spec"`
}

// ParseObject leaves out the status of another language's object, whose shape is not Gavel's.
func ParseObject(text string) (*Object, error) {
	var read struct {
		Object
		Status json.RawMessage `json:"status"`
	}
	err := kjson.Unmarshal([]byte(text), &read)
	if err == nil && read.IsOwn() && read.Status != nil {
		err = kjson.Unmarshal(read.Status, &read.Object.Status)
	}
	return &read.Object, err
}

// IsOwn tells Gavel's kinds from another language's.
func (o *Object) IsOwn() bool { return o.APIVersion == APIVersion }

// Text is the object on one line, with only what a server may go by. A write of the status does not change it.
func (o *Object) Text() string {
	kept := Object{TypeMeta: o.TypeMeta, Spec: o.Spec, ObjectMeta: metav1.ObjectMeta{
		Name: o.Name, Namespace: o.Namespace, UID: o.UID, Generation: o.Generation, CreationTimestamp: o.CreationTimestamp,
	}}
	if !o.IsOwn() {
		kept.Labels = o.Labels
		for key, value := range o.Annotations {
			if key != corev1.LastAppliedConfigAnnotation {
				metav1.SetMetaDataAnnotation(&kept.ObjectMeta, key, value)
			}
		}
	}
	return compact(kept)
}

// compact does not escape the & and < of expressions, which would count against the limit on size.
func compact[T Object | json.RawMessage](value T) string {
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(value) // Each raw part has been parsed.
	return strings.TrimSuffix(text.String(), "\n")
}

// AsLastGood is this version, for a status.
func (o *Object) AsLastGood() *LastGood {
	return &LastGood{Generation: o.Generation, Spec: compact(o.Spec)}
}

// LastGoodVersion is the object as its status remembers it, or nil.
func (o *Object) LastGoodVersion() *Object {
	saved := o.Status.LastGood
	// A restored backup may bring the status of an earlier object.
	if saved == nil || saved.Generation > o.Generation || !json.Valid([]byte(saved.Spec)) {
		return nil
	}
	earlier := *o
	earlier.Generation, earlier.Spec = saved.Generation, json.RawMessage(saved.Spec)
	return &earlier
}
