package fastcel

import (
	"context"
	"sync"

	"github.com/google/cel-go/common/types/ref"
	celconfig "k8s.io/apiserver/pkg/apis/cel"
	"k8s.io/utils/lru"
)

const (
	// gaveUp is a cost past every limit, and far from overflowing.
	gaveUp = 1 << 40
	// The context is consulted once in this many loop steps.
	cancellationInterval = 128
	// A pooled Run keeps its last request in memory, so the runs of a larger one share nothing.
	maxPooledRequestBytes = 1 << 20
)

// Request supplies the inputs that are the same for every policy. Runs that are started with equal
// Requests share their work, so it should be a pointer, made once for each request.
type Request interface {
	Input(name string) Value
	// Bytes is the size of its objects as JSON.
	Bytes() int
}

// Machine runs the expressions of one Compiler. It is safe for concurrent use.
type Machine struct {
	slots int
	// A request's policies run one after another, so they nearly always draw the same Run from
	// the pool and find its memos filled. If not, they only work them out again.
	runs     sync.Pool
	patterns *lru.Cache
}

func newMachine() *Machine { return &Machine{patterns: lru.New(cachedPatterns)} }

func (m *Machine) newSlot() int {
	m.slots++
	return m.slots - 1
}

// Run evaluates expressions that have the same inputs and draw on one cost budget.
type Run struct {
	machine *Machine
	ctx     context.Context
	request Request
	// cost bounds that of the expression at hand, and spent that of those before it.
	cost, spent, budget uint64

	// bound holds the current binding of each level. Each gets a new generation from the clock.
	bound [maxLevel + 1]binding
	clock uint64
	steps uint64
	memos []memo
	// filled lists the slots that hold on to this request.
	filled []int
	// exportsObjects is set only where nothing more is evaluated.
	exportsObjects bool
}

type binding struct {
	value      Value
	generation uint64
}

// memo is a node's value and variable cost, good while the node's level has the same generation.
type memo struct {
	binding
	cost uint64
}

// Start begins a run, which the caller must Finish.
func (m *Machine) Start(ctx context.Context, request Request, budget uint64) *Run {
	r, pooled := m.runs.Get().(*Run)
	if !pooled {
		r = &Run{machine: m}
	}
	if !pooled || r.request != request {
		for _, slot := range r.filled {
			r.memos[slot] = memo{}
		}
		r.request, r.filled = request, r.filled[:0]
		r.bind(requestLevel, Value{})
	}
	r.begin(ctx, budget)
	return r
}

func (r *Run) begin(ctx context.Context, budget uint64) {
	if missing := r.machine.slots - len(r.memos); missing > 0 {
		r.memos = append(r.memos, make([]memo, missing)...)
	}
	r.ctx, r.cost, r.spent, r.budget = ctx, 0, 0, budget
	r.bind(runLevel, Value{})
}

// ResetInputs forgets the inputs that were Set, and keeps what has been spent.
func (r *Run) ResetInputs() { r.bind(runLevel, Value{}) }

// Finish ends the run. Results stay valid.
func (r *Run) Finish() {
	r.ctx = nil
	if r.request.Bytes() <= maxPooledRequestBytes {
		r.machine.runs.Put(r)
	}
}

// Spent is at least what the reference would have charged for the run's expressions so far.
func (r *Run) Spent() uint64 { return r.spent }

// Eval returns the reference's result, if sure. Where that is an error, so is this, with another text.
func (r *Run) Eval(e *Expression) (result ref.Val, sure bool) {
	defer r.giveUpOnPanic()
	r.cost = e.fixedCost
	result = r.export(e.root.eval(r))
	return result, r.withinLimits(e)
}

// EvalInPlace is Eval for a result that is not copied. It is not sure of an error.
func (r *Run) EvalInPlace(e *Expression) (result Value, sure bool) {
	defer r.giveUpOnPanic()
	r.cost = e.fixedCost
	result = e.root.eval(r)
	return result, r.withinLimits(e) && !result.failed()
}

// Test is Eval for a condition. It is not sure of an error, nor of a result that is not a boolean.
func (r *Run) Test(e *Expression) (holds, sure bool) {
	r.cost = e.fixedCost
	if guard := e.guard; guard.node != nil && guard.access == shared {
		if m := r.cached(guard.node); m != nil && m.value.truth() == guard.decides {
			r.cost += m.cost
			return e.guarded == yes, r.withinLimits(e)
		}
	}
	defer r.giveUpOnPanic()
	result := e.root.test(r)
	return result == yes, r.withinLimits(e) && result != neither
}

// Charge accounts for an expression that the reference evaluates though nobody reads the result,
// such as the message of a validation that holds.
func (r *Run) Charge(e *Expression) (sure bool) {
	defer r.giveUpOnPanic()
	r.cost = e.fixedCost
	e.root.measure(r)
	return r.withinLimits(e)
}

// giveUpOnPanic is for library functions, whose panics the reference reports in its own way.
func (r *Run) giveUpOnPanic() {
	if recover() != nil {
		r.giveUp()
	}
}

// withinLimits adds the cost of the expression's variables, and reports whether all is within the limits.
func (r *Run) withinLimits(e *Expression) bool {
	for _, v := range e.variables {
		r.cost += v.cost(r)
	}
	r.spent += r.cost
	return !r.exhausted() && r.spent <= r.budget
}

// giveUp spoils the expression at hand. Evaluation winds down quickly, and its result is ignored.
func (r *Run) giveUp() Value {
	r.cost = gaveUp
	return Value{}
}

func (r *Run) exhausted() bool { return r.cost > celconfig.PerCallLimit }

// tryCharge charges for work that is yet to be done, and reports whether to do it.
func (r *Run) tryCharge(cost uint64) bool {
	r.cost += min(cost, gaveUp)
	return !r.exhausted()
}

// step is tryCharge for one turn of a loop.
func (r *Run) step(cost uint64) bool {
	if r.steps++; r.steps%cancellationInterval == 0 && r.ctx.Err() != nil {
		r.giveUp()
	}
	return r.tryCharge(cost)
}

func (r *Run) bind(l level, v Value) {
	r.clock++
	r.bound[l] = binding{v, r.clock}
}

// cached returns the node's memo, or nil if that is stale.
func (r *Run) cached(n *node) *memo {
	if m := &r.memos[n.slot]; m.generation == r.bound[n.level].generation {
		return m
	}
	return nil
}

func (r *Run) memoize(n *node) Value {
	if r.exhausted() {
		return Value{}
	}
	before := r.cost
	v := n.compute(r)
	// What was cut short must not reach another policy.
	if !r.exhausted() {
		r.store(n, v, r.cost-before)
	}
	return v
}

func (r *Run) store(n *node, v Value, cost uint64) {
	m := &r.memos[n.slot]
	if m.generation == 0 {
		r.filled = append(r.filled, n.slot)
	}
	m.value, m.generation, m.cost = v, r.bound[n.level].generation, cost
}
