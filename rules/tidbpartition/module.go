// Package tidbpartition holds a canary upgrade of TiDB or TiKV at the pod that an annotation of
// the TidbCluster names.
package tidbpartition

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/gavel-policy/gavel/rules"
	"github.com/gavel-policy/gavel/rules/internal/choice"
)

const advancedGroup = "apps.pingcap.com"

var clusterKind = schema.GroupVersionKind{Group: "pingcap.com", Version: "v1alpha1", Kind: "TidbCluster"}

// missingPartition is how to read a rolling update that names no partition.
type missingPartition string

const (
	missingIsZero    missingPartition = "zero"
	missingIsAllowed missingPartition = "allow"
)

type options struct {
	ExemptUnchanged  bool             `json:"exemptUnchanged"`
	MissingPartition missingPartition `json:"missingPartition"`
}

type module struct{}

// New returns the module "tidb-partition".
func New() rules.Module { return module{} }

func (module) Name() string { return "tidb-partition" }

func (module) Compile(settings rules.Settings) (*rules.Rule, error) {
	opts, err := rules.DecodeSettings(settings, options{ExemptUnchanged: true, MissingPartition: missingIsZero})
	if err != nil {
		return nil, err
	}
	if errs := choice.Check(settings.Path().Child("missingPartition"), opts.MissingPartition, missingIsZero, missingIsAllowed); errs != nil {
		return nil, errs.ToAggregate()
	}
	match := rules.Match(
		rules.Updates("apps", []string{"v1"}, "statefulsets"),
		rules.Updates(advancedGroup, []string{"v1", "v1alpha1"}, "statefulsets"),
	)
	match.ObjectSelector = &metav1.LabelSelector{MatchLabels: map[string]string{"app.kubernetes.io/managed-by": "tidb-operator"}}
	return &rules.Rule{
		Match: match,
		// A cache could still show the old floor just after an administrator has set a new one.
		Reads: []rules.Read{{Kind: clusterKind, Fresh: true, Fields: []string{"metadata.annotations"}}},
		Resources: []rules.Resource{
			{Kind: schema.GroupKind{Group: advancedGroup, Kind: "StatefulSet"}, Name: "statefulsets", Namespaced: true},
			{Kind: clusterKind.GroupKind(), Name: "tidbclusters", Namespaced: true},
		},
		Validate: opts.validate,
		Codes:    []string{"Forbidden", "Invalid", "NotFound"},
	}, nil
}
