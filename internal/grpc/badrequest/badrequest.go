// Package badrequest makes the gRPC status for a wrong request.
package badrequest

import (
	"strings"

	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// Error is InvalidArgument, with a field of the request, such as admission.object, in its details.
func Error(field, message string) error {
	message = strings.ToValidUTF8(message, "\uFFFD")
	violation := &errdetails.BadRequest_FieldViolation{Field: strings.ToValidUTF8(field, "\uFFFD"), Description: message}
	detailed, _ := status.New(codes.InvalidArgument, message).WithDetails(&errdetails.BadRequest{FieldViolations: []*errdetails.BadRequest_FieldViolation{violation}}) // Valid text encodes.
	return detailed.Err()
}
