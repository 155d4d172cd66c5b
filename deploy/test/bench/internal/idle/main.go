// Command idle is an adapter and a server that do nothing: the floor of Gavel's shape. The adapter
// carries each review, unread, over gRPC, and the server answers "allowed". The gRPC
// client is Gavel's own, and the collector and the gRPC server are set up as Gavel's are.
//
//	idle server SOCKET
//	idle adapter SOCKET ADDRESS CERTIFICATE KEY unary|streams
package main

import (
	"bytes"
	"context"
	"fmt"
	"log"
	"net"
	"net/http"
	"os"
	"sync"

	"google.golang.org/grpc"

	"github.com/gavel-policy/gavel/clients/gavel"
	"github.com/gavel-policy/gavel/deploy/internal/collector"
	"github.com/gavel-policy/gavel/internal/grpc/grpctuning"
	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
)

func main() {
	collector.Tune()
	switch args := os.Args[1:]; {
	case len(args) == 2 && args[0] == "server":
		log.Fatal(serve(args[1]))
	case len(args) == 6 && args[0] == "adapter":
		log.Fatal(adapt(args[1], args[2], args[3], args[4], args[5] == "streams"))
	default:
		log.Fatal("usage: idle server SOCKET | idle adapter SOCKET ADDRESS CERTIFICATE KEY unary|streams")
	}
}

type service struct {
	gavelv1.UnimplementedDecisionServiceServer
}

func (service) Decide(context.Context, *gavelv1.DecideRequest) (*gavelv1.DecideResponse, error) {
	return &gavelv1.DecideResponse{Outcome: &gavelv1.DecideResponse_Decision{Decision: &gavelv1.Decision{Allowed: true}}}, nil
}

func (s service) DecideStream(stream gavelv1.DecisionService_DecideStreamServer) error {
	for {
		request, err := stream.Recv()
		if err != nil {
			return err
		}
		response, _ := s.Decide(stream.Context(), request)
		if err := stream.Send(response); err != nil {
			return err
		}
	}
}

func serve(socket string) error {
	listener, err := net.Listen("unix", socket)
	if err != nil {
		return err
	}
	server := grpc.NewServer(grpctuning.ServerOptions()...)
	gavelv1.RegisterDecisionServiceServer(server, service{})
	return server.Serve(listener)
}

func adapt(socket, address, certificate, key string, streams bool) error {
	connection, err := gavel.Dial("unix://"+socket, gavel.DialOptions{Streams: streams})
	if err != nil {
		return err
	}
	buffers := sync.Pool{New: func() any { return new(bytes.Buffer) }}
	return http.ListenAndServeTLS(address, certificate, key, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body := buffers.Get().(*bytes.Buffer)
		defer buffers.Put(body)
		body.Reset()
		if _, err := body.ReadFrom(r.Body); err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		response, err := connection.Decide(r.Context(), &gavelv1.DecideRequest{Admission: &gavelv1.Admission{Object: gavelv1.JSONObject(body.String())}})
		if err != nil {
			http.Error(w, err.Error(), http.StatusBadGateway)
			return
		}
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprintf(w, `{"apiVersion":"admission.k8s.io/v1","kind":"AdmissionReview","response":{"allowed":%t}}`, response.GetDecision().GetAllowed())
	}))
}
