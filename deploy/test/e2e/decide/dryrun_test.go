package decide_test

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"testing"

	"google.golang.org/protobuf/encoding/protojson"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"

	"github.com/gavel-policy/gavel/deploy/test/internal/harness"
	"github.com/gavel-policy/gavel/internal/kube/kinds"
	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
)

// count is GAVEL_DIFFERENTIAL_COUNT, or a number that is quick.
func count(t *testing.T, quick int) int {
	number, err := strconv.Atoi(cmp.Or(os.Getenv("GAVEL_DIFFERENTIAL_COUNT"), fmt.Sprint(quick)))
	harness.Must(t, err)
	return number
}

// randomManifest has one of few names, so that many are of stored objects.
func randomManifest(random *rand.Rand, writer string) string {
	pick := func(options ...string) string { return options[random.IntN(len(options))] }
	name := fmt.Sprint("o", random.IntN(4))
	metadata := fmt.Sprintf("name: %s, namespace: %s, labels: {%s}", name, pick("shop", "shop", "lab"), pick("", "", "vendor: 'true'", "owner: ada", "owner: "+writer))
	image := pick("hub/", "mirror/", "other/") + pick("app:1", "app:2", "app")
	switch random.IntN(5) {
	case 0:
		return pod(strings.Replace(metadata, "name: ", "generateName: ", 1), image)
	case 1:
		return deployment(metadata, name, image, random.IntN(3))
	case 2:
		return ingress(metadata, fmt.Sprint("h", random.IntN(6)))
	case 3:
		return configMap(metadata, pick("", "frozen: a", "frozen: b", "watched: a"))
	default:
		return fmt.Sprintf("{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {%s}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: %dGi}}}}",
			strings.Replace(metadata, "name: ", "generateName: ", 1), 1+random.IntN(8))
	}
}

func (g *installed) testLedgerIsUntouched(t *testing.T) {
	asking, random := g.newCaller(t, "asking", "create decisions"), rand.New(rand.NewPCG(1, 0))
	ledger := func() string { return g.kubectl(t, "get clusterresourcequotas,valueclaims -o yaml") }
	before, writes := ledger(), g.Adapter.Metric("gavel_ledger_writes_total")
	for range count(t, 200) {
		asking.decide(asManifest(randomManifest(random, "asking")))
	}
	if after := ledger(); after != before || g.Adapter.Metric("gavel_ledger_writes_total") != writes {
		t.Errorf("the ledger went from\n%s\nto\n%s", before, after)
	}

	// This write is admitted and never stored, so only the ledger knows of it.
	admitted, err := harness.Review(g.Adapter.Address("webhook"), "/validate", []byte(object(`{apiVersion: admission.k8s.io/v1, kind: AdmissionReview, request: {
	  uid: a, operation: CREATE, namespace: lab, name: unseen, kind: {group: networking.k8s.io, version: v1, kind: Ingress},
	  resource: {group: networking.k8s.io, version: v1, resource: ingresses}, object: `+ingress("name: unseen, namespace: lab, uid: a", "pending")+`}}`).GetJson()))
	if err != nil || !admitted.Allowed {
		t.Fatal(admitted, err)
	}
	expect(t, asking.decide(asManifest(ingress(inShop, "pending"))), "VERDICT_DENY", "Duplicate", "!unseen")
}

// testAgreesWithDryRuns stores some of what is allowed, so that updates come up, the quota fills and hosts are taken.
func (g *installed) testAgreesWithDryRuns(t *testing.T) {
	deployer, random := g.newCaller(t, "deployer", "create decisions", "create,update,get pods,deployments,ingresses,configmaps,persistentvolumeclaims"), rand.New(rand.NewPCG(2, 0))
	config := rest.CopyConfig(g.cluster.Config)
	config.Impersonate.UserName, config.WarningHandler = deployer.user, rest.NoWarnings{}
	client, seen := dynamic.NewForConfigOrDie(config), map[string]int{}
	for range count(t, 150) {
		text := object(randomManifest(random, "deployer")).GetJson()
		var manifest unstructured.Unstructured
		harness.Must(t, manifest.UnmarshalJSON([]byte(text)))
		resource, _ := kinds.ByKind(manifest.GroupVersionKind())
		objects := client.Resource(manifest.GroupVersionKind().GroupVersion().WithResource(resource.Name)).Namespace(manifest.GetNamespace())
		_, err := objects.Get(t.Context(), cmp.Or(manifest.GetName(), "none"), metav1.GetOptions{})
		isNew := apierrors.IsNotFound(err)
		write := func(dryRun ...string) (err error) {
			if isNew {
				_, err = objects.Create(t.Context(), &manifest, metav1.CreateOptions{DryRun: dryRun})
			} else {
				_, err = objects.Update(t.Context(), &manifest, metav1.UpdateOptions{DryRun: dryRun})
			}
			return err
		}

		output, err := exec.CommandContext(t.Context(), "grpcurl", "-cacert", g.caFile, "-H", "authorization: Bearer "+read(t, deployer.tokenFile),
			"-d", `{"manifest": true, "admission": {"object": {"inline": `+text+`}}}`, g.address, "gavel.v1.DecisionService/Decide").CombinedOutput()
		var response gavelv1.DecideResponse
		if err != nil || protojson.Unmarshal(output, &response) != nil {
			t.Fatalf("grpcurl: %v: %s", err, output)
		}
		decision, refusal := response.GetDecision(), write(metav1.DryRunAll)
		outcome := []string{fmt.Sprintf("new=%t allowed", isNew)}
		switch {
		case refusal == nil && decision.GetVerdict() == gavelv1.Verdict_VERDICT_ALLOW:
			if random.IntN(3) == 0 {
				harness.Must(t, write())
			}
		case harness.FailsWith(refusal, "denied the request") == nil && decision.GetVerdict() == gavelv1.Verdict_VERDICT_DENY:
			outcome = nil
			for _, finding := range decision.GetFindings() {
				harness.Must(t, harness.FailsWith(refusal, finding.GetRule()+": "))
				outcome = append(outcome, finding.GetRule())
			}
		default:
			t.Fatalf("%s\nthe API server: %v\nGavel: %s", text, refusal, output)
		}
		for _, each := range outcome {
			seen[each]++
		}
	}
	t.Log(seen)
	if slices.ContainsFunc([]string{"new=true allowed", "new=false allowed", "registries", "pinned", "owners", "quota", "hosts"}, func(outcome string) bool { return seen[outcome] == 0 }) {
		t.Errorf("some outcome never came up: %v", seen)
	}
}
