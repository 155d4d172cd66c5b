package admission_test

import (
	"fmt"
	"os"
	"testing"

	"github.com/gavel-policy/gavel/deploy/test/internal/harness"
	"github.com/gavel-policy/gavel/internal/kube/testcluster"
)

const moduleRules = `
apiVersion: gavel.dev/v1
kind: Rule
metadata: {name: canary}
spec: {module: tidb-partition}
---
apiVersion: gavel.dev/v1
kind: Rule
metadata: {name: snapshots}
spec: {module: volume-snapshot}
`

const tidbCluster = `
apiVersion: pingcap.com/v1alpha1
kind: TidbCluster
metadata:
  name: %s
  annotations: {tidb.pingcap.com/tikv-partition: "2"}
spec: {}
`

const tikvSet = `
apiVersion: %[1]s/v1
kind: StatefulSet
metadata:
  name: tikv
  labels: {app.kubernetes.io/managed-by: tidb-operator, app.kubernetes.io/component: tikv}
  ownerReferences: [{apiVersion: pingcap.com/v1alpha1, kind: TidbCluster, name: %[1]s, uid: any, controller: true}]
spec:
  replicas: 3
  selector: {matchLabels: {app: tikv}}
  updateStrategy: {type: RollingUpdate, rollingUpdate: {partition: 3}}
  template:
    metadata: {labels: {app: tikv}}
    spec: {containers: [{name: tikv, image: tikv}]}
`

func defaultClass(name, driver string) string {
	return fmt.Sprintf(`
apiVersion: snapshot.storage.k8s.io/v1
kind: VolumeSnapshotClass
metadata:
  name: %s
  annotations: {snapshot.storage.kubernetes.io/is-default-class: "true"}
driver: %s
deletionPolicy: Delete
`, name, driver)
}

func installCRDs(t *testing.T) {
	t.Helper()
	files := []string{"-f", "testdata/advanced-statefulset.yaml", "-f", "testdata/crds.yaml"}
	if os.Getenv("GAVEL_EXTERNAL_DATA") != "" {
		files = append(files[:2], "-f", testcluster.External(t, "crds/pingcap.com_tidbclusters.yaml"),
			"-f", testcluster.External(t, "crds/snapshot.storage.k8s.io_volumesnapshotclasses.yaml"))
	}
	harness.Must(t, kubectl("", append([]string{"create"}, files...)...))
}

func TestModulesJudgeKindsWhoseCRDsArriveAfterStart(t *testing.T) {
	harness.Install(t, useCluster(t), moduleRules+harness.ForbidRule("pods", "pods")).StartReplica()
	awaitEnforcement(t)
	installCRDs(t)

	for _, group := range []string{"apps", "apps.pingcap.com"} {
		t.Run("the partition of a StatefulSet in "+group+" stays at the annotation", func(t *testing.T) {
			lowerTo := func(partition int) error {
				return kubectl("", "patch", "statefulsets.v1."+group, "tikv", "--type=merge",
					fmt.Sprintf(`--patch={"spec":{"updateStrategy":{"rollingUpdate":{"partition":%d}}}}`, partition))
			}
			harness.Await(t, func() error {
				return cluster.Apply(fmt.Sprintf(tidbCluster+"---", group) + fmt.Sprintf(tikvSet, group))
			})
			harness.Must(t,
				lowerTo(2),
				harness.FailsWith(lowerTo(1), "canary", "spec.updateStrategy.rollingUpdate.partition", "protected by partition annotation"),
				kubectl("", "annotate", "--overwrite", "tidbcluster", group, "tidb.pingcap.com/tikv-partition=1"),
				lowerTo(1),
			)
		})
	}

	t.Run("a second default snapshot class is refused", func(t *testing.T) {
		harness.Await(t, func() error { return cluster.Apply(defaultClass("first", "disk.test")) })
		harness.Await(t, func() error {
			return harness.FailsWith(kubectl(defaultClass("second", "disk.test"), "create", "--dry-run=server", "-f", "-"),
				"snapshots", "first", "already exists for driver")
		})
		harness.Must(t, cluster.Apply(defaultClass("other", "file.test")))
	})
}
