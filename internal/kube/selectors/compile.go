package selectors

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	metavalidation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

// Compile checks a selector that stands at path. One that selects everything gives nil.
func Compile(source *metav1.LabelSelector, path *field.Path) (labels.Selector, field.ErrorList) {
	if source == nil || len(source.MatchLabels)+len(source.MatchExpressions) == 0 {
		return nil, nil
	}
	if errs := metavalidation.ValidateLabelSelector(source, metavalidation.LabelSelectorValidationOptions{}, path); len(errs) > 0 {
		return nil, errs
	}
	selector, err := metav1.LabelSelectorAsSelector(source)
	if err != nil {
		return nil, field.ErrorList{field.Invalid(path, field.OmitValueType{}, err.Error())}
	}
	return selector, nil
}
