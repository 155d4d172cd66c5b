package differential

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/gavel-policy/gavel/clients/gavel"
	"github.com/gavel-policy/gavel/internal/kube/testcluster"
	"github.com/gavel-policy/gavel/internal/moduletest"
	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
	"github.com/gavel-policy/gavel/rules/service"
	"github.com/gavel-policy/gavel/rules/statefulset"
)

const (
	ipv4Range = "10.96.0.0/16"
	ipv6Range = "fd00:10:96::/112"

	servicesPath     = "/api/v1/namespaces/default/services"
	statefulSetsPath = "/apis/apps/v1/namespaces/default/statefulsets"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func setting(name, fallback string) int { return must(strconv.Atoi(cmp.Or(os.Getenv(name), fallback))) }

// TestAgreesWithTheAPIServer sends GAVEL_DIFFERENTIAL_COUNT random writes of each kind, drawn from
// GAVEL_DIFFERENTIAL_SEED, to a dual-stack cluster, and a quarter as many Services to each other kind of cluster.
func TestAgreesWithTheAPIServer(t *testing.T) {
	count, seed := setting("GAVEL_DIFFERENTIAL_COUNT", "300"), setting("GAVEL_DIFFERENTIAL_SEED", "1")
	for i, stack := range []struct {
		name     string
		cidrs    []string
		services int
	}{
		{"ipv4-first", []string{ipv4Range, ipv6Range}, count},
		{"ipv6-first", []string{ipv6Range, ipv4Range}, count / 4},
		{"ipv4-only", []string{ipv4Range}, count / 4},
		{"ipv6-only", []string{ipv6Range}, count / 4},
	} {
		cidrs := stack.cidrs
		t.Run(stack.name, func(t *testing.T) {
			cluster := testcluster.New(t, testcluster.Options{APIServerFlags: map[string]string{
				"service-cluster-ip-range": strings.Join(cidrs, ","), "service-node-port-range": "20000-60000",
			}})
			compare := func(t *testing.T, collection string, engine gavel.Decider) (*comparison, *generator) {
				t.Parallel()
				return &comparison{t: t, cluster: cluster, collection: collection, engine: engine},
					&generator{Rand: rand.New(rand.NewPCG(uint64(seed), uint64(i)))}
			}
			t.Run("services", func(t *testing.T) {
				services, random := compare(t, servicesPath, moduletest.NewServer(t, service.New(), string(must(json.Marshal(map[string][]string{"serviceCIDRs": cidrs})))))
				services.confirmCases(cidrs)
				compareRandom(services, random, stack.services, randomService, editService, editServiceStatus)
			})
			if i == 0 {
				t.Run("statefulsets", func(t *testing.T) {
					sets, random := compare(t, statefulSetsPath, moduletest.NewServer(t, statefulset.New(), ""))
					compareRandom(sets, random, count, randomStatefulSet, editStatefulSet, editStatefulSetStatus)
				})
			}
		})
	}
}

// comparison sends writes of one resource to both a module and the API server.
type comparison struct {
	t          *testing.T
	cluster    *testcluster.Cluster
	engine     gavel.Decider
	collection string

	sent, updates, allowed, disagreements int
}

// confirmCases holds the serviceCIDRs cases for this cluster against the cluster itself.
func (c *comparison) confirmCases(cidrs []string) {
	for _, written := range moduletest.ReadCases(c.t, "../../../rules/service/testdata/cidrs.yaml") {
		if slices.Equal(moduletest.Decode[struct{ ServiceCIDRs []string }](c.t, written.Options).ServiceCIDRs, cidrs) {
			_, refusal := c.send("POST", c.collection, written.Object, metav1.DryRunAll)
			moduletest.ExpectSet(c.t, "the API server on "+written.Name, causes(refusal), written.Errors)
		}
	}
}

// compareRandom creates objects, and updates those that get in, from what is stored or from the first manifest.
func compareRandom[T corev1.Service | appsv1.StatefulSet](c *comparison, random *generator, count int, create func(*generator, string) *T, edit, editStatus func(*generator, *T)) {
	for c.sent < count && c.disagreements < 10 {
		name := fmt.Sprint("object-", c.sent)
		random.faultRate = pick(random, 0, 0, 0.03, 0.15)
		manifest := must(json.Marshal(create(random, name)))
		stored := c.compare("POST", c.collection, moduletest.Case{Object: manifest})
		if stored == nil {
			continue
		}
		path := c.collection + "/" + moduletest.Decode[metav1.PartialObjectMetadata](c.t, stored).Name
		for range 1 + random.IntN(5) {
			random.faultRate = pick(random, 0, 0, 0.3)
			object, update := moduletest.Decode[T](c.t, pick(random, stored, stored, manifest)), moduletest.Case{OldObject: stored}
			if random.chance(0.15) {
				update.SubResource = "status"
				editStatus(random, &object)
			}
			for range pick(random, 0, 1, 1, 1, 2, 2, 3) {
				edit(random, &object)
			}
			update.Object = must(json.Marshal(object))
			if result := c.compare("PUT", strings.TrimSuffix(path+"/"+update.SubResource, "/"), update); result != nil {
				stored = result
			}
			c.updates++
		}
		if _, refusal := c.send("DELETE", path, nil, ""); refusal != nil {
			c.t.Fatal(refusal.Message)
		}
	}
	c.t.Logf("%s: %d writes, %d updates, %d allowed, %d disagreements", c.collection, c.sent, c.updates, c.allowed, c.disagreements)
	if c.allowed < c.sent/10 || c.allowed > c.sent*9/10 {
		c.t.Error("the random writes are too one-sided to show anything")
	}
}

// compare returns the object that the API server stored, or nil.
func (c *comparison) compare(verb, path string, write moduletest.Case) (stored []byte) {
	result := write.Decide(c.t, c.engine, gavelv1.Phase_PHASE_UNSPECIFIED)
	denials := result.Findings(gavelv1.Action_ACTION_DENY)
	stored, refusal := c.send(verb, path, write.Object, "")
	var difference string
	switch {
	case result.Decision.GetAllowed() != (refusal == nil):
		difference = fmt.Sprintf("verdicts differ: the module says %q, the API server %v", denials, refusal)
	case refusal != nil && !fromAllocator(refusal) && !slices.Equal(repeatable(denials), repeatable(causes(refusal))):
		difference = fmt.Sprintf("errors differ: the module says %q, the API server %q (%s)", denials, causes(refusal), refusal.Message)
	case refusal == nil && c.collection == servicesPath && write.SubResource == "":
		difference = moduletest.StoredDiff(c.t, result.Object, moduletest.SpecOf(c.t, stored), func(string) bool { return true })
	}
	if difference != "" {
		c.disagreements++
		c.t.Errorf("%s %s: %s\nobject: %s\n   old: %s", verb, path, difference, write.Object, write.OldObject)
	}
	if c.sent++; c.sent%500 == 0 {
		c.t.Logf("%d writes so far", c.sent)
	}
	if refusal == nil {
		c.allowed++
	}
	return stored
}

func (c *comparison) send(verb, path string, body []byte, dryRun string) (stored []byte, refusal *metav1.Status) {
	request := c.cluster.Client.RESTClient().Verb(verb).AbsPath(path).SetHeader("Content-Type", "application/json").Body(body)
	request.WarningHandler(rest.NoWarnings{})
	if dryRun != "" {
		request.Param("dryRun", dryRun)
	}
	result := request.Do(c.t.Context())
	if status, refused := errors.AsType[*apierrors.StatusError](result.Error()); refused {
		return nil, &status.ErrStatus
	}
	object := moduletest.Decode[map[string]any](c.t, must(result.Raw()))
	delete(object["metadata"].(map[string]any), "managedFields")
	return must(json.Marshal(object)), nil
}

// fromAllocator finds a refusal that came before validation, and so gives one cause where the module gives all.
func fromAllocator(refusal *metav1.Status) bool {
	return slices.ContainsFunc([]string{"allocate", "duplicate nodePort", "valid range"}, func(words string) bool {
		return strings.Contains(strings.ReplaceAll(refusal.Message, "allocateLoadBalancerNodePorts", ""), words)
	})
}

var volumeIndex = regexp.MustCompile(`\.volumes\[\d+]`)

// repeatable leaves out what the API server makes up as it goes: the node port that it gives to a
// repeated port, and the order in which claim templates become volumes.
func repeatable(errs []string) (kept []string) {
	for _, text := range errs {
		if port, isNodePort := strings.CutSuffix(text, ".nodePort Duplicate"); !isNodePort || !slices.Contains(errs, port+" Duplicate") {
			kept = append(kept, volumeIndex.ReplaceAllString(text, ".volumes[*]"))
		}
	}
	return moduletest.AsSet(kept)
}

// causes lists a refusal's causes as "field code".
func causes(refusal *metav1.Status) (texts []string) {
	if refusal == nil {
		return nil
	}
	if refusal.Details == nil {
		return []string{refusal.Message}
	}
	for _, cause := range refusal.Details.Causes {
		texts = append(texts, cause.Field+" "+strings.TrimPrefix(string(cause.Type), "FieldValue"))
	}
	return moduletest.AsSet(texts)
}
