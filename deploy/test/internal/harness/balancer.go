package harness

import (
	"io"
	"net"
	"slices"
	"sync"
	"testing"
)

// Balancer stands for a Service: it spreads new connections over its backends, and leaves open ones where they are.
type Balancer struct {
	listener net.Listener

	mutex    sync.Mutex
	backends []string
	next     int
	// open counts connections by backend.
	open map[string]int
}

// NewBalancer listens until the test ends. While it has no backends, it closes each connection.
func NewBalancer(t testing.TB) *Balancer {
	t.Helper()
	listener, err := net.Listen("tcp", AnyPort)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = listener.Close() })
	b := &Balancer{listener: listener, open: map[string]int{}}
	go func() {
		for {
			caller, err := listener.Accept()
			if err != nil {
				return
			}
			go b.forward(caller)
		}
	}()
	return b
}

// URL is for --register-url.
func (b *Balancer) URL() string { return "https://" + b.listener.Addr().String() }

// Add sends new connections to an adapter too.
func (b *Balancer) Add(adapter *Process) {
	address := adapter.Address("webhook")
	b.mutex.Lock()
	defer b.mutex.Unlock()
	b.backends = append(b.backends, address)
}

// Remove sends no more new connections to an adapter.
func (b *Balancer) Remove(adapter *Process) {
	address := adapter.Address("webhook")
	b.mutex.Lock()
	defer b.mutex.Unlock()
	b.backends = slices.DeleteFunc(b.backends, func(backend string) bool { return backend == address })
}

// Connections returns how many are open to an adapter.
func (b *Balancer) Connections(adapter *Process) int { return b.count(adapter.Address("webhook"), 0) }

func (b *Balancer) count(address string, change int) int {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	b.open[address] += change
	return b.open[address]
}

func (b *Balancer) pick() (address string, found bool) {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	if len(b.backends) == 0 {
		return "", false
	}
	b.next++
	return b.backends[b.next%len(b.backends)], true
}

// forward ends both connections when either ends. The caller is the one to report a failure.
func (b *Balancer) forward(caller net.Conn) {
	defer caller.Close()
	address, found := b.pick()
	if !found {
		return
	}
	backend, err := net.Dial("tcp", address)
	if err != nil {
		return
	}
	b.count(address, 1)
	defer b.count(address, -1)
	go func() {
		defer backend.Close()
		_, _ = io.Copy(backend, caller)
	}()
	_, _ = io.Copy(caller, backend)
}
