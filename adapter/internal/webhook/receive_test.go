package webhook

import (
	"context"
	"fmt"
	"io"
	"net"
	"strings"
	"sync"
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
)

func reviewOfSize(size int) *strings.Reader {
	return strings.NewReader(podReview(strings.Repeat("x", size-len(podReview("")))))
}

func TestTheSizeLimitIsExactWithOrWithoutAContentLength(t *testing.T) {
	url := serve(t, allowAll, Options{}).URL + ValidatePath + "?timeout=30s"
	for _, send := range []func(io.Reader) io.Reader{
		func(sized io.Reader) io.Reader { return sized },
		func(sized io.Reader) io.Reader { return io.MultiReader(sized) },
	} {
		for _, size := range []int{smallBytes, smallBytes + 1, gavelv1.MaxMessageBytes} {
			if got, failure := post(t, url, send(reviewOfSize(size))); got == nil || !got.Allowed {
				t.Errorf("%d bytes: got %v, %s", size, got, failure)
			}
		}
		got, _ := post(t, url, send(reviewOfSize(gavelv1.MaxMessageBytes+1)))
		expectDenial(t, got, 413, "32 MiB")
	}
}

func TestAMalformedReviewIsDeniedWithItsCause(t *testing.T) {
	got, _ := post(t, serve(t, allowAll, Options{}).URL+MutatePath, strings.NewReader(podReview("")+"}"))
	expectDenial(t, got, 400, "text follows the review")
}

// The server finds mistakes inside an object. Without it, a failed call could let one past a failure policy of Ignore.
func TestAMalformedObjectIsDeniedWhileTheServerIsDown(t *testing.T) {
	down := script(func(context.Context, *gavelv1.DecideRequest) (*gavelv1.Decision, error) {
		return nil, status.Error(codes.Unavailable, "down")
	})
	got, _ := post(t, serve(t, down, Options{}).URL+MutatePath, strings.NewReader(podReview(`\x`)))
	expectDenial(t, got, 400, "invalid JSON")
}

// occupy has a review of the size held by the server until the test ends. Others are allowed.
func occupy(t *testing.T, options Options, size int) (url string) {
	t.Helper()
	first, held, done := make(chan struct{}, 1), make(chan struct{}), make(chan struct{})
	first <- struct{}{}
	url = serve(t, script(func(ctx context.Context, request *gavelv1.DecideRequest) (*gavelv1.Decision, error) {
		select {
		case <-first:
			close(held)
			<-t.Context().Done()
		default:
		}
		return allowAll(ctx, request)
	}), options).URL + ValidatePath
	go func() {
		defer close(done)
		post(t, url+"?timeout=30s", reviewOfSize(size))
	}()
	t.Cleanup(func() { <-done })
	<-held
	return url
}

func TestPastTheLimitOnRequestsAReviewIsToldToRetry(t *testing.T) {
	got, _ := postPod(t, occupy(t, Options{MaxRequests: 1}, 1000)+"?timeout=200ms")
	expectDenial(t, got, 429, "too many reviews")
}

func TestAReviewThatQueuedAndThenRanOutOfTimeIsToldToRetry(t *testing.T) {
	called := make(chan struct{}, 2)
	url := serve(t, script(func(ctx context.Context, _ *gavelv1.DecideRequest) (*gavelv1.Decision, error) {
		called <- struct{}{}
		<-ctx.Done()
		return nil, status.FromContextError(ctx.Err()).Err()
	}), Options{MaxRequests: 1}).URL + ValidatePath
	failure := make(chan string)
	go func() {
		_, text := postPod(t, url+"?timeout=2s")
		failure <- text
	}()
	<-called
	got, _ := postPod(t, url+"?timeout=2500ms")
	if text := <-failure; !strings.Contains(text, "DeadlineExceeded") {
		t.Errorf("the review that did not queue got %q", text)
	}
	expectDenial(t, got, 429, "too many reviews")
}

func TestPastTheLimitOnBytesOnlyLargeReviewsAreToldToRetry(t *testing.T) {
	url := occupy(t, Options{MaxBytes: 1 << 20}, 2<<20)
	got, _ := post(t, url+"?timeout=1s", reviewOfSize(1<<20))
	expectDenial(t, got, 429, "too many bytes")
	if got, _ := postPod(t, url); !got.Allowed {
		t.Errorf("a small review got %v", got)
	}
}

func TestSendersThatStallAreCutOffAndStarveNobody(t *testing.T) {
	t.Parallel()
	server := serve(t, allowAll, Options{MaxRequests: 1, MaxBytes: 1 << 20})
	var stalled []net.Conn
	// The last has sent enough to take the whole of MaxBytes.
	for _, sent := range []int{1, 1000, 2 * smallBytes} {
		connection, err := net.Dial("tcp", server.Listener.Addr().String())
		if err != nil {
			t.Fatal(err)
		}
		defer connection.Close()
		fmt.Fprintf(connection, "POST /validate?timeout=30s HTTP/1.1\r\nHost: gavel\r\nContent-Length: 25000000\r\n\r\n%s", strings.Repeat(" ", sent))
		stalled = append(stalled, connection)
	}
	for _, size := range []int{1000, 1 << 20} {
		if got, failure := post(t, server.URL+ValidatePath+"?timeout=30s", reviewOfSize(size)); got == nil || !got.Allowed {
			t.Errorf("%d bytes: got %v, %s", size, got, failure)
		}
	}
	for _, connection := range stalled {
		_ = connection.SetReadDeadline(time.Now().Add(20 * time.Second))
		if answer, err := io.ReadAll(connection); err != nil || !strings.Contains(string(answer), "too slowly") {
			t.Errorf("got %q, %v", answer, err)
		}
	}
}

func TestALargeReviewThatRunsOutOfTimeInTheServerIsToldToRetryUnlessItWasAlone(t *testing.T) {
	held := make(chan struct{})
	server := serve(t, script(func(_ context.Context, request *gavelv1.DecideRequest) (*gavelv1.Decision, error) {
		if request.GetPhase() == gavelv1.Phase_PHASE_MUTATE {
			held <- struct{}{}
			<-held
		}
		return nil, status.FromContextError(context.DeadlineExceeded).Err()
	}), Options{})
	if got, failure := post(t, server.URL+ValidatePath, reviewOfSize(1<<20)); !strings.Contains(failure, "DeadlineExceeded") {
		t.Errorf("alone, it got %v", got)
	}

	var other sync.WaitGroup
	other.Go(func() { postPod(t, server.URL+MutatePath) })
	<-held
	got, _ := post(t, server.URL+ValidatePath, reviewOfSize(1<<20))
	close(held)
	other.Wait()
	expectDenial(t, got, 429, "too many reviews")
}

func TestAQueueBehindAHungServerIsLeftToTheFailurePolicy(t *testing.T) {
	for name, options := range map[string]Options{"for a turn": {MaxRequests: 1}, "for bytes": {MaxBytes: 1 << 20}} {
		t.Run(name, func(t *testing.T) {
			options.Revisions = &testRevisions{revision: testRevision, hung: true}
			got, failure := post(t, occupy(t, options, 2<<20)+"?timeout=2s", reviewOfSize(smallBytes+1000))
			if !strings.Contains(failure, "the server does not answer") {
				t.Errorf("got %v, %q", got, failure)
			}
		})
	}
}
