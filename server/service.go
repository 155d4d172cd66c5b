package server

import (
	"context"
	"errors"
	"slices"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
)

// service adapts a Server to the generated interface, so that Server need not embed it.
type service struct {
	gavelv1.UnimplementedDecisionServiceServer
	server *Server
}

func (s service) Decide(ctx context.Context, request *gavelv1.DecideRequest) (*gavelv1.DecideResponse, error) {
	return s.server.Decide(ctx, request)
}

func (s service) Describe(ctx context.Context, request *gavelv1.DescribeRequest) (*gavelv1.DescribeResponse, error) {
	return s.server.Describe(ctx, request)
}

// describeService is the generated description, with Decide bounded and DecideStream made of it.
func describeService(bounds *inFlight, interceptor grpc.UnaryServerInterceptor) *grpc.ServiceDesc {
	description := gavelv1.DecisionService_ServiceDesc
	methods, streams := slices.Clone(description.Methods), slices.Clone(description.Streams)
	decide := &methods[slices.IndexFunc(methods, func(method grpc.MethodDesc) bool { return method.MethodName == "Decide" })]
	stream := &streams[slices.IndexFunc(streams, func(stream grpc.StreamDesc) bool { return stream.StreamName == "DecideStream" })]
	decide.Handler = bounds.bound(decide.Handler)
	stream.Handler = repeat(decide.Handler, interceptor)
	description.Methods, description.Streams = methods, streams
	return &description
}

// repeat treats each request of a stream as a call of the method, so it is bounded, counted and logged as one.
func repeat(method grpc.MethodHandler, interceptor grpc.UnaryServerInterceptor) grpc.StreamHandler {
	return func(server any, stream grpc.ServerStream) error {
		ctx, read := stream.Context(), stream.RecvMsg
		// While it waited for its next request, such a stream would hold room for the largest.
		if _, sized := sizedStream(ctx); !sized {
			return status.Error(codes.Unimplemented, "a stream cannot be compressed: call Decide")
		}
		for {
			response, err := method(server, ctx, read, interceptor)
			if errors.Is(err, errNoRequest) {
				return nil
			}
			if err != nil {
				return err
			}
			if err := stream.SendMsg(response); err != nil {
				return err
			}
		}
	}
}
