package tidbpartition

import (
	"context"
	"fmt"
	"strconv"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/gavel-policy/gavel/rules"
)

const (
	ownersField    = "metadata.ownerReferences"
	partitionField = "spec.updateStrategy.rollingUpdate.partition"
)

// floorAnnotations gives, for each guarded component, the TidbCluster's annotation with its floor.
var floorAnnotations = map[string]string{
	"tidb": "tidb.pingcap.com/tidb-partition",
	"tikv": "tidb.pingcap.com/tikv-partition",
}

// statefulSet is the part that Kubernetes' StatefulSet and the Advanced StatefulSet have in common.
type statefulSet struct {
	Metadata metav1.ObjectMeta `json:"metadata"`
	Spec     struct {
		UpdateStrategy appsv1.StatefulSetUpdateStrategy `json:"updateStrategy"`
	} `json:"spec"`
}

func (o options) validate(_ context.Context, request *rules.Request) (rules.Result, error) {
	set, err := rules.As[statefulSet](request.Object)
	if set == nil {
		return rules.Result{}, err
	}
	annotation, guarded := floorAnnotations[set.Metadata.Labels["app.kubernetes.io/component"]]
	if !guarded {
		return rules.Result{Skipped: "the component is neither tidb nor tikv"}, nil
	}
	owner := metav1.GetControllerOfNoCopy(&set.Metadata)
	if owner == nil || owner.Kind != clusterKind.Kind {
		return rules.Result{Skipped: "no TidbCluster controls the StatefulSet"}, nil
	}
	if o.ExemptUnchanged && rolloutUnchanged(request) {
		return rules.Result{Skipped: "the template and the update strategy are unchanged"}, nil
	}

	cluster, err := request.GetFresh(clusterKind, request.Namespace, owner.Name)
	if err != nil {
		return rules.Result{}, err
	}
	clusterName := request.Namespace + "/" + owner.Name
	if cluster == nil {
		return refuse("NotFound", ownersField, "the controlling TidbCluster %s does not exist", clusterName), nil
	}
	written := cluster.Text("metadata", "annotations", annotation)
	if written == "" {
		return rules.Result{}, nil
	}
	floor, err := strconv.ParseInt(written, 10, 32)
	if err != nil {
		return refuse("Invalid", ownersField, "TidbCluster %s has %s=%q, which is not a 32-bit integer", clusterName, annotation, written), nil
	}
	if partition, has := o.partition(set.Spec.UpdateStrategy); has && int64(partition) < floor {
		return refuse("Forbidden", partitionField,
			"partition %d would upgrade pods protected by partition annotation %s=%s of TidbCluster %s; lower the annotation to go on",
			partition, annotation, written, clusterName), nil
	}
	return rules.Result{}, nil
}

func rolloutUnchanged(request *rules.Request) bool {
	return request.Object.SameAt(request.OldObject, "spec", "template") &&
		request.Object.SameAt(request.OldObject, "spec", "updateStrategy")
}

// partition returns the lowest ordinal that a rollout may replace.
func (o options) partition(strategy appsv1.StatefulSetUpdateStrategy) (partition int32, has bool) {
	if rolling := strategy.RollingUpdate; rolling != nil && rolling.Partition != nil {
		return *rolling.Partition, true
	}
	return 0, strategy.Type != appsv1.OnDeleteStatefulSetStrategyType && o.MissingPartition == missingIsZero
}

func refuse(code, field, format string, args ...any) rules.Result {
	return rules.Result{Findings: []rules.Finding{{Code: code, Field: field, Message: fmt.Sprintf(format, args...)}}}
}
