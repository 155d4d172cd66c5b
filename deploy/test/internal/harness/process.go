package harness

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/gavel-policy/gavel/internal/kube/testcluster"
)

// AnyPort has the system pick a port on loopback.
const AnyPort = "127.0.0.1:0"

// raceReport begins what the race detector prints.
const raceReport = "WARNING: DATA RACE"

// maxShownLogBytes of a log are shown when a test fails.
const maxShownLogBytes = 8000

// Process is a running gavel. It is killed when the test that started it ends.
type Process struct {
	t       testing.TB
	command *exec.Cmd
	logPath string
	exited  chan struct{}
}

// Start runs gavel with exactly these arguments, and does not wait for anything.
func Start(t testing.TB, args ...string) *Process {
	t.Helper()
	return StartProgram(t, Binary(t), args...)
}

// StartProgram is Start for another program, such as a benchmark's peer.
func StartProgram(t testing.TB, program string, args ...string) *Process {
	t.Helper()
	p := &Process{t: t, command: exec.Command(program, args...), logPath: filepath.Join(t.TempDir(), "log"), exited: make(chan struct{})}
	log, err := os.Create(p.logPath)
	if err != nil {
		t.Fatal(err)
	}
	defer log.Close()
	p.command.Stdout, p.command.Stderr = log, log
	if err := p.command.Start(); err != nil {
		t.Fatal(err)
	}
	go func() {
		_ = p.command.Wait() // Wait, below, gives the exit code.
		close(p.exited)
	}()
	t.Cleanup(func() {
		p.Kill()
		log := p.Log()
		if strings.Contains(log, raceReport) {
			t.Error("gavel has a data race")
		}
		if t.Failed() {
			t.Logf("%s %s:\n%s", filepath.Base(program), strings.Join(args, " "), log[max(0, len(log)-maxShownLogBytes):])
		}
	})
	return p
}

// startListening puts the defaults first, so that the caller's flags win.
func startListening(t testing.TB, command string, args []string) *Process {
	t.Helper()
	return Start(t, slices.Concat([]string{command, "--listen", AnyPort, "--admin-listen", AnyPort}, args)...)
}

// Serve starts gavel serve on ports that the system picks, and waits until it is ready.
func Serve(t testing.TB, args ...string) *Process {
	t.Helper()
	return startListening(t, "serve", args).WaitReady()
}

// Adapter starts gavel adapter on ports that the system picks. It does not wait, so that several can start at once.
func Adapter(t testing.TB, server *Process, args ...string) *Process {
	t.Helper()
	return startListening(t, "adapter", slices.Concat([]string{"--server", server.Address("grpc")}, args))
}

// Dev starts gavel dev on ports that the system picks, and waits until it is ready.
func Dev(t testing.TB, args ...string) *Process {
	t.Helper()
	return startListening(t, "dev", slices.Concat([]string{"--webhook-listen", AnyPort}, args)).WaitReady()
}

// PID is the process's id.
func (p *Process) PID() int { return p.command.Process.Pid }

// Log returns standard output and standard error so far.
func (p *Process) Log() string {
	log, err := os.ReadFile(p.logPath)
	if err != nil {
		p.t.Error(err)
	}
	return string(log)
}

// Address waits for the "grpc", "webhook" or "admin" listener to open, and returns where it is.
func (p *Process) Address(listener string) (address string) {
	p.t.Helper()
	p.await(func() error {
		for line := range strings.Lines(p.Log()) {
			var entry struct{ Msg, Listener, Address string }
			if json.Unmarshal([]byte(line), &entry) == nil && entry.Msg == "listening" && entry.Listener == listener {
				address = entry.Address
				return nil
			}
		}
		return fmt.Errorf("the %s listener is not open", listener)
	})
	return address
}

// WaitReady waits for /readyz to pass.
func (p *Process) WaitReady() *Process {
	p.t.Helper()
	p.await(p.Ready)
	return p
}

// await gives up at once when the process has ended.
func (p *Process) await(check func() error) {
	p.t.Helper()
	testcluster.Eventually(p.t, Timeout, func() error {
		err := check()
		select {
		case <-p.exited:
			if err != nil {
				p.t.Fatalf("gavel ended (%s): %v", p.command.ProcessState, err)
			}
		default:
		}
		return err
	})
}

// Signal sends a signal, unless the process has ended.
func (p *Process) Signal(signal os.Signal) {
	if err := p.command.Process.Signal(signal); err != nil && !errors.Is(err, os.ErrProcessDone) {
		p.t.Error(err)
	}
}

// Wait waits for the process to end, and returns its exit code: -1 if a signal ended it.
func (p *Process) Wait() int {
	p.t.Helper()
	select {
	case <-p.exited:
	case <-time.After(Timeout):
		p.t.Fatalf("gavel %s did not end", p.command.Args[1])
	}
	return p.command.ProcessState.ExitCode()
}

// Kill ends the process with SIGKILL.
func (p *Process) Kill() {
	p.Signal(syscall.SIGKILL)
	<-p.exited
}

// Stop ends the process in good order, without the drain time, and expects exit code 0.
func (p *Process) Stop() {
	p.t.Helper()
	p.Signal(os.Interrupt)
	if code := p.Wait(); code != 0 {
		p.t.Errorf("gavel %s ended with code %d", p.command.Args[1], code)
	}
}
