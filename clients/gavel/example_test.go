package gavel_test

import (
	"context"
	"fmt"
	"log"
	"net"
	"strings"
	"time"

	"google.golang.org/grpc"

	"github.com/gavel-policy/gavel/clients/facts"
	"github.com/gavel-policy/gavel/clients/gavel"
	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
)

func Example() {
	address, stop := startServer()
	defer stop()

	connection, err := gavel.Dial(address, gavel.DialOptions{})
	if err != nil {
		panic(err)
	}
	defer connection.Close()

	// facts.Load reads the same from files and folders.
	state := facts.NewFiles()
	if err := state.Add([]byte(`{"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "shop", "labels": {"frozen": "true"}}}`)); err != nil {
		panic(err)
	}

	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	result, err := gavel.NewClient(connection, state).Decide(ctx, &gavelv1.DecideRequest{Admission: &gavelv1.Admission{
		Namespace: "shop",
		Object:    gavelv1.JSONObject(`{"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "web"}}`),
	}})
	if err != nil {
		panic(err) // Nothing was judged.
	}
	fmt.Println("allowed:", result.Decision.GetAllowed(), "rounds:", result.Rounds)
	// Output: allowed: false rounds: 2
}

// freezeServer stands in for gavel serve. It asks for the request's Namespace, and denies if that is frozen.
type freezeServer struct {
	gavelv1.UnimplementedDecisionServiceServer
}

func (freezeServer) Decide(_ context.Context, request *gavelv1.DecideRequest) (*gavelv1.DecideResponse, error) {
	if len(request.GetFacts()) == 0 {
		needs := &gavelv1.Needs{Queries: []*gavelv1.Query{namespaceQuery(request.GetAdmission().GetNamespace())}}
		return &gavelv1.DecideResponse{Outcome: &gavelv1.DecideResponse_Needs{Needs: needs}}, nil
	}
	frozen := strings.Contains(request.GetFacts()[0].GetFound().GetItems()[0].GetJson(), `"frozen"`)
	return &gavelv1.DecideResponse{Outcome: &gavelv1.DecideResponse_Decision{Decision: &gavelv1.Decision{Allowed: !frozen}}}, nil
}

func startServer() (address string, stop func()) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		log.Fatal(err)
	}
	server := grpc.NewServer()
	gavelv1.RegisterDecisionServiceServer(server, freezeServer{})
	go func() { _ = server.Serve(listener) }()
	return listener.Addr().String(), server.Stop
}
