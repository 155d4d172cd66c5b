package transport

import (
	"context"
	"errors"
	"slices"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
)

// Decider answers the calls.
type Decider interface {
	Decide(context.Context, *gavelv1.DecideRequest) (*gavelv1.DecideResponse, error)
	Describe(context.Context, *gavelv1.DescribeRequest) (*gavelv1.DescribeResponse, error)
}

type service struct {
	gavelv1.UnimplementedDecisionServiceServer
	decider     Decider
	inFlight    *inFlight
	interceptor grpc.UnaryServerInterceptor
}

var decideInfo = &grpc.UnaryServerInfo{FullMethod: gavelv1.DecisionService_Decide_FullMethodName}

// register replaces the generated handler of Decide, which reads the whole message before anything can make it wait.
func (s *service) register(server *grpc.Server) {
	description := gavelv1.DecisionService_ServiceDesc
	description.Methods = slices.Clone(description.Methods)
	i := slices.IndexFunc(description.Methods, func(method grpc.MethodDesc) bool { return method.MethodName == "Decide" })
	description.Methods[i].Handler = func(_ any, ctx context.Context, recvMsg func(any) error, _ grpc.UnaryServerInterceptor) (any, error) {
		return s.decide(ctx, recvMsg)
	}
	server.RegisterService(&description, s)
}

func (s *service) Describe(ctx context.Context, request *gavelv1.DescribeRequest) (*gavelv1.DescribeResponse, error) {
	return s.decider.Describe(ctx, request)
}

// DecideStream treats each request as a call of Decide, so it is bounded, counted and logged as one.
func (s *service) DecideStream(stream gavelv1.DecisionService_DecideStreamServer) error {
	ctx, recvMsg := stream.Context(), stream.RecvMsg
	// While it waited for its next request, such a stream would hold room for the largest.
	if s.inFlight.sizedStream(ctx) == nil {
		return status.Error(codes.Unimplemented, "a stream cannot be compressed: call Decide")
	}
	for {
		response, err := s.decide(ctx, recvMsg)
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

func (s *service) decide(ctx context.Context, recvMsg func(any) error) (any, error) {
	return s.inFlight.admit(ctx, recvMsg, func(ctx context.Context, request *gavelv1.DecideRequest) (any, error) {
		return s.interceptor(ctx, request, decideInfo, s.handle)
	})
}

func (s *service) handle(ctx context.Context, request any) (any, error) {
	return s.decider.Decide(ctx, request.(*gavelv1.DecideRequest))
}
