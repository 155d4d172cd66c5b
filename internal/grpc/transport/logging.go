package transport

import (
	"context"

	"github.com/grpc-ecosystem/go-grpc-middleware/v2/interceptors/logging"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
	"google.golang.org/grpc"
	"google.golang.org/grpc/status"
)

// logCalls logs every call at debug level, and otherwise only those that fail: the middleware
// builds its fields before it looks at the level, which costs as much as a small decision.
// Requests and responses are never logged, since they may hold Secrets.
func logCalls(logger *zap.Logger) grpc.UnaryServerInterceptor {
	if logger.Core().Enabled(zapcore.DebugLevel) {
		sugared := logger.Sugar()
		return logging.UnaryServerInterceptor(logging.LoggerFunc(func(_ context.Context, level logging.Level, message string, fields ...any) {
			// The middleware's levels are slog's, four apart; zap's are one apart.
			sugared.Logw(zapcore.Level(level/4), message, fields...)
		}), logging.WithLogOnEvents(logging.FinishCall))
	}
	return func(ctx context.Context, request any, info *grpc.UnaryServerInfo, handle grpc.UnaryHandler) (any, error) {
		response, err := handle(ctx, request)
		if err != nil {
			logger.Warn("call failed", zap.String("grpc.method", info.FullMethod), zap.Stringer("grpc.code", status.Code(err)), zap.Error(err))
		}
		return response, err
	}
}
