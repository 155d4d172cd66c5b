package admissions

import (
	"fmt"
	"testing"

	"google.golang.org/protobuf/proto"
	"k8s.io/apimachinery/pkg/runtime/schema"

	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
)

var deployments = schema.GroupVersionResource{Group: "apps", Version: "v1", Resource: "deployments"}

func TestAWriteIsWhatItsObjectsMakeIt(t *testing.T) {
	namespaces := schema.GroupVersionResource{Version: "v1", Resource: "namespaces"}
	for _, c := range []struct {
		write                          Write
		operation, options, apiVersion string
		namespace                      string
	}{
		{Write{Resource: deployments, Kind: "Deployment", Namespace: "shop", Object: "{}"}, "CREATE", "Create", "apps/v1", "shop"},
		{Write{Object: "{}", OldObject: "{}"}, "UPDATE", "Update", "", ""},
		{Write{Resource: namespaces, Kind: "Namespace", Name: "lab", OldObject: "{}"}, "DELETE", "Delete", "v1", "lab"},
	} {
		got := c.write.Admission()
		if OperationName(got.GetOperation()) != c.operation || got.GetNamespace() != c.namespace ||
			Text(got.GetOptions()) != fmt.Sprintf(`{"apiVersion":"meta.k8s.io/v1","kind":"%sOptions"}`, c.options) ||
			got.GetTarget().GetKind().GetApiVersion() != c.apiVersion || (got.GetTarget() == nil) != (c.apiVersion == "") ||
			(got.GetObject() == nil) != (c.write.Object == "") || (got.GetOldObject() == nil) != (c.write.OldObject == "") {
			t.Errorf("%+v gave %v", c.write, got)
		}
	}
}

func TestAnAdmissionSurvivesBeingARequest(t *testing.T) {
	full := Write{Resource: deployments, Kind: "Deployment", Namespace: "shop", Name: "web", Object: `{"a":2}`, OldObject: `{"a":1}`}.Admission()
	full.Uid, full.DryRun = "7", true
	full.User = &gavelv1.User{Name: "ada", Uid: "1", Groups: []string{"dev"}, Extra: map[string]*gavelv1.Strings{"scopes": {Values: []string{"all"}}}}
	older := schema.GroupVersion{Group: "apps", Version: "v1beta2"}
	full.Requested = Target(older.WithResource("deployments"), older.WithKind("Scale"), "scale")
	for _, admission := range []*gavelv1.Admission{full, {Object: gavelv1.JSONObject("{}")}} {
		if got := FromRequest(RequestOf(admission)); !proto.Equal(got, admission) {
			t.Errorf("%v came back as %v", admission, got)
		}
	}
}
