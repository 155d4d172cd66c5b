package transport

import (
	"context"
	"errors"
	"slices"

	"github.com/grpc-ecosystem/go-grpc-middleware/v2/interceptors/auth"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
)

// Decider answers the calls.
type Decider interface {
	Decide(context.Context, *gavelv1.DecideRequest) (*gavelv1.DecideResponse, error)
	DecideRelease(context.Context, *gavelv1.DecideReleaseRequest) (*gavelv1.DecideReleaseResponse, error)
	Describe(context.Context, *gavelv1.DescribeRequest) (*gavelv1.DescribeResponse, error)
}

type service struct {
	gavelv1.UnimplementedDecisionServiceServer
	gavelv1.UnimplementedReleaseServiceServer
	decider     Decider
	inFlight    *inFlight
	interceptor grpc.UnaryServerInterceptor
	// authenticate may be nil.
	authenticate auth.AuthFunc
}

var (
	decideInfo  = &grpc.UnaryServerInfo{FullMethod: gavelv1.DecisionService_Decide_FullMethodName}
	releaseInfo = &grpc.UnaryServerInfo{FullMethod: gavelv1.ReleaseService_DecideRelease_FullMethodName}
)

// register replaces the generated handlers that judge, which read the whole message before anything can make it wait.
func (s *service) register(server *grpc.Server) {
	register := func(description grpc.ServiceDesc, name string, serve func(context.Context, func(any) error) (any, error)) {
		description.Methods = slices.Clone(description.Methods)
		i := slices.IndexFunc(description.Methods, func(method grpc.MethodDesc) bool { return method.MethodName == name })
		description.Methods[i].Handler = func(_ any, ctx context.Context, recvMsg func(any) error, _ grpc.UnaryServerInterceptor) (any, error) {
			return serve(ctx, recvMsg)
		}
		server.RegisterService(&description, s)
	}
	register(gavelv1.DecisionService_ServiceDesc, "Decide", s.decide)
	register(gavelv1.ReleaseService_ServiceDesc, "DecideRelease", s.decideRelease)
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
	return serve(ctx, s, decideInfo, recvMsg, s.decider.Decide)
}

func (s *service) decideRelease(ctx context.Context, recvMsg func(any) error) (any, error) {
	return serve(ctx, s, releaseInfo, recvMsg, s.decider.DecideRelease)
}

func serve[Request, Response any](ctx context.Context, s *service, info *grpc.UnaryServerInfo, recvMsg func(any) error, judge func(context.Context, *Request) (*Response, error)) (any, error) {
	// A stranger takes no room. The interceptors still count and log the call.
	if s.authenticate != nil {
		if _, err := s.authenticate(ctx); err != nil {
			return s.interceptor(ctx, new(Request), info, func(context.Context, any) (any, error) { return nil, err })
		}
	}
	return s.inFlight.admit(ctx, recvMsg, new(Request), func(ctx context.Context, request any) (any, error) {
		return s.interceptor(ctx, request, info, func(ctx context.Context, request any) (any, error) { return judge(ctx, request.(*Request)) })
	})
}
