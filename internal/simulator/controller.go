package simulator

import (
	"context"
	"fmt"
	"hash/crc32"
	"slices"
	"strings"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apiserver/pkg/storage/names"

	"github.com/gavel-policy/gavel/internal/json/jsondoc"
	"github.com/gavel-policy/gavel/internal/kube/workload"
	"github.com/gavel-policy/gavel/internal/simulator/offlineledger"
	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
)

// maxDistinct is how many of a workload's pods are judged one by one, where they may fare differently.
// The last of them stands for the rest.
const maxDistinct = 100

// controller makes what kube-controller-manager would of one write of a workload, and takes that through admission.
type controller struct {
	*run
	kind  workload.Kind
	write *write
	// dryRun is set once an owner is refused. Its children are judged all the same, to show all mistakes at once.
	dryRun bool
	// probing makes one child of each kind, which need fit no quota.
	probing bool
	// judged is given each child, where its template is in the workload, and how many objects it stands for.
	judged func(child *write, template string, result *admitted, copies int64)
}

// workloadOf returns the kind of a write's object, if that has a controller that makes something of it.
func (c *Cluster) workloadOf(w *write) (workload.Kind, bool) {
	if w.object == nil {
		return workload.Kind{}, false
	}
	kind, isWorkload := c.workloads.ByKind(w.object.GroupVersionKind().GroupKind())
	_, makes := kind.Child()
	return kind, isWorkload && makes
}

// plan is what a write does to a workload's pods.
type plan struct {
	// The pods with indexes from first up to wanted are made, and removed others go.
	first, wanted, removed int64
	// before counts the pods that the old object had.
	before int64
	// sameTemplate says that the write only scales the workload, if that.
	sameTemplate bool
	nodes        []string
}

func (c *controller) plan() (p plan, err error) {
	object, old := c.write.object, c.write.stored
	if p.wanted, p.nodes, err = c.count(object); err != nil || old == nil || c.kind.Is(workload.CronJob) {
		return p, err
	}
	if p.before, _, err = c.count(old); err != nil {
		return p, err
	}
	// A Job's pods are never replaced.
	before, after := root(old), root(object)
	if p.sameTemplate = c.kind.Is(workload.Job) || c.kind.SameTemplate(before, after) && !c.kind.ReplacesPods(before, after); p.sameTemplate {
		p.first = min(p.before, p.wanted)
	}
	p.removed = p.before - p.first
	return p, nil
}

func root(object *unstructured.Unstructured) jsondoc.Value { return Parsed(encode(object)) }

// Parsed is for what has been read or written as JSON before. Anything else gives a value that is not set.
func Parsed(text []byte) jsondoc.Value {
	parsed, err := jsondoc.Parse(string(text))
	if err != nil {
		return jsondoc.Value{}
	}
	return parsed.Root()
}

func (c *controller) count(object *unstructured.Unstructured) (pods int64, nodes []string, err error) {
	if !c.kind.Is(workload.DaemonSet) {
		return c.kind.Replicas(object), nil, nil
	}
	nodes, err = workload.NodesOf(object, c.cluster.sortedNodes())
	c.noteAddition(corev1.Resource("nodes"), "", nodes...)
	return int64(len(nodes)), nodes, c.located(err)
}

func (c *controller) reconcile(ctx context.Context) error {
	p, err := c.plan()
	if err != nil {
		return err
	}
	defer func() { c.cluster.owners = nil }()
	c.cluster.owners = []*unstructured.Unstructured{c.write.object}
	if err := c.free(ctx, p.removed); err != nil {
		return err
	}
	var made int64
	if !p.sameTemplate || p.first < p.wanted {
		if made, err = c.makeChildren(ctx, p); err != nil {
			return err
		}
	}
	// Old pods stay if the update is refused, or if none can replace them.
	if c.dryRun || made == 0 && p.first < p.wanted {
		return c.free(ctx, 0)
	}
	return nil
}

// makeChildren returns how many pods were admitted.
func (c *controller) makeChildren(ctx context.Context, p plan) (int64, error) {
	kind, owner := c.kind, c.write.object
	if child, _ := kind.Child(); !child.Is(workload.Pod) {
		w, err := c.makeIntermediate(ctx, child, p)
		if w == nil {
			return 0, err
		}
		kind, owner = child, w.object
		c.cluster.owners = append(c.cluster.owners, owner)
	}
	if kind.Is(workload.StatefulSet) {
		if err := c.makeClaims(ctx, p); err != nil {
			return 0, err
		}
	}
	mode, _, _ := unstructured.NestedString(owner.Object, "spec", "completionMode")
	distinct := kind.Is(workload.StatefulSet) || kind.Is(workload.DaemonSet) || mode == "Indexed" || c.read.Has(workload.Pod.GroupKind())
	instance := c.instance(kind, owner)
	return c.makeEach(ctx, p.first, p.wanted, distinct, strings.Join(c.kind.Template, "."), func(index int64) (*write, error) {
		if instance.Index = index; index < int64(len(p.nodes)) {
			instance.Node = p.nodes[index]
		}
		return c.child(kind, owner, instance)
	})
}

// makeIntermediate writes a Deployment's ReplicaSet or a CronJob's Job. It gives nil if that got no further than mutation.
func (c *controller) makeIntermediate(ctx context.Context, kind workload.Kind, p plan) (*write, error) {
	w, err := c.child(c.kind, c.write.object, workload.Instance{})
	if w == nil {
		return nil, err
	}
	if p.sameTemplate {
		if w.stored, err = c.kind.Make(c.write.stored, kind, workload.Instance{}); err != nil {
			return nil, c.located(err)
		}
	}
	template := ""
	if kind.Is(workload.Job) {
		template = "spec.jobTemplate"
	}
	result, err := c.admitChild(ctx, w, template, 1)
	if err != nil {
		return nil, err
	}
	if c.dryRun = c.dryRun || !result.isStored(); !result.validated {
		return nil, nil
	}
	return w, nil
}

// makeClaims writes the PersistentVolumeClaims that a StatefulSet's pods do not have yet.
func (c *controller) makeClaims(ctx context.Context, p plan) error {
	if c.write.stored != nil && p.wanted <= p.before {
		return nil
	}
	for template := range workload.ClaimTemplates(c.write.object) {
		_, err := c.makeEach(ctx, p.before, p.wanted, true, fmt.Sprintf("spec.volumeClaimTemplates[%d]", template), func(index int64) (*write, error) {
			claim, err := workload.MakeClaim(c.write.object, template, index)
			if err != nil || len(c.cluster.find(claim.GroupVersionKind(), claim.GetNamespace(), claim.GetName())) > 0 {
				return nil, c.located(err)
			}
			return c.creation(c.kind, claim)
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// makeEach writes the children with a range of indexes, and returns how many were admitted.
// For an empty range it judges the one that would come next, since workloads get scaled.
func (c *controller) makeEach(ctx context.Context, from, to int64, distinct bool, template string, makeOne func(index int64) (*write, error)) (made int64, _ error) {
	if c.probing {
		to = from
	}
	for index := from; ; index++ {
		copies := to - index
		if distinct && index-from < maxDistinct-1 {
			copies = min(copies, 1)
		}
		w, err := makeOne(index)
		if err != nil {
			return made, err
		}
		if w != nil {
			result, err := c.admitChild(ctx, w, template, copies)
			if err != nil {
				return made, err
			}
			if result.validated {
				made += result.last.Admitted
			}
		}
		if index+copies >= to {
			return made, nil
		}
	}
}

func (c *controller) admitChild(ctx context.Context, w *write, template string, copies int64) (*admitted, error) {
	w.terms = offlineledger.Terms{Copies: copies, DryRun: c.dryRun, JoinsState: true}
	result, err := c.admit(ctx, w)
	if err == nil {
		c.judged(w, template, result, copies)
	}
	return result, err
}

// free gives back the quota that some of the old object's pods hold.
func (c *controller) free(ctx context.Context, pods int64) error {
	if c.probing || c.write.stored == nil || c.kind.Is(workload.CronJob) || !slices.ContainsFunc(c.description.GetReads(), (*gavelv1.Read).GetLedger) {
		return nil
	}
	w, kind := &write{object: c.write.stored}, c.kind
	for !kind.Is(workload.Pod) {
		var err error
		if w, err = c.child(kind, w.object, c.instance(kind, w.object)); w == nil {
			return err
		}
		// The old pods were mutated too, perhaps to add a sidecar.
		if _, err := c.mutate(ctx, w); err != nil {
			return err
		}
		if err := c.finishWrite(w); err != nil {
			return err
		}
		kind, _ = kind.Child()
	}
	if err := c.ledger.Free(ctx, c.request(w.admission(), gavelv1.Phase_PHASE_MEASURE), pods); err != nil {
		return c.failure(ctx, err)
	}
	return nil
}

// instance has what the API server's own admission plugins would look up for an owner's pods.
func (c *controller) instance(kind workload.Kind, owner *unstructured.Unstructured) workload.Instance {
	value, _, _ := unstructured.NestedFieldNoCopy(owner.Object, slices.Concat(kind.Template, []string{"spec"})...)
	spec, _ := value.(map[string]any)
	return c.instanceFor(owner.GetNamespace(), spec)
}

// child is the write by which the controller of an owner creates what it makes. It is nil if the owner has no template.
func (c *controller) child(kind workload.Kind, owner *unstructured.Unstructured, instance workload.Instance) (*write, error) {
	childKind, _ := kind.Child()
	object, err := kind.Make(owner, childKind, instance)
	if object == nil {
		return nil, c.located(err)
	}
	w, err := c.creation(kind, object)
	if prefix := object.GetGenerateName(); err == nil && prefix != "" && !kind.Is(workload.StatefulSet) {
		// The suffix keeps apart the pods of two workloads with one name, and is the same in each run.
		suffix := (int64(crc32.ChecksumIEEE([]byte(c.kind.Kind+"/"+owner.GetName()))) + instance.Index) % (1 << (4 * generatedSuffixLength))
		w.generatedName = fmt.Sprintf("%s%0*x", prefix[:min(len(prefix), names.MaxGeneratedNameLength)], generatedSuffixLength, suffix)
		object.SetName("")
	}
	return w, err
}

func (c *controller) creation(owner workload.Kind, object *unstructured.Unstructured) (*write, error) {
	of, err := c.cluster.findType(object.GroupVersionKind())
	user := Impersonate(authenticationv1.UserInfo{Username: owner.Writer(c.description.GetControllers())})
	return &write{of: of, namespace: object.GetNamespace(), object: object, user: user}, c.located(err)
}
