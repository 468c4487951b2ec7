package server

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/protoadapt"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/toolpool/toolpool/classify"
	pb "github.com/toolpool/toolpool/gen/toolpool/v1"
	"github.com/toolpool/toolpool/pool"
)

// These keep a status under 4 KiB on the wire, where its message travels twice,
// percent-encoded and again inside the details, and the details in base64. Some
// clients report a wrong code when trailers are large.
const (
	maxEncodedMessage = 800
	maxRPCMessage     = 400
	maxRPCData        = 512
)

var reasonCodes = map[classify.Reason]codes.Code{
	classify.UpstreamError:       codes.Unknown,
	classify.ResultTooLarge:      codes.OutOfRange,
	classify.ServerUnavailable:   codes.Unavailable,
	classify.ConnectionLost:      codes.Aborted,
	classify.BadResponse:         codes.Aborted,
	classify.Timeout:             codes.DeadlineExceeded,
	classify.Cancelled:           codes.Canceled,
	classify.RateLimited:         codes.ResourceExhausted,
	classify.NeedsAuth:           codes.FailedPrecondition,
	classify.RequestRefused:      codes.FailedPrecondition,
	classify.BreakerOpen:         codes.Unavailable,
	classify.ShuttingDown:        codes.Unavailable,
	classify.StoreUnavailable:    codes.Unavailable,
	classify.Overloaded:          codes.ResourceExhausted,
	classify.BudgetExhausted:     codes.ResourceExhausted,
	classify.InvalidRequest:      codes.InvalidArgument,
	classify.ServerNotFound:      codes.NotFound,
	classify.ToolNotFound:        codes.NotFound,
	classify.Misconfigured:       codes.FailedPrecondition,
	classify.SessionLost:         codes.FailedPrecondition,
	classify.KeyReused:           codes.FailedPrecondition,
	classify.ResultExpired:       codes.FailedPrecondition,
	classify.Unauthenticated:     codes.Unauthenticated,
	classify.PermissionDenied:    codes.PermissionDenied,
	classify.InputRequired:       codes.FailedPrecondition,
	classify.ContinuationExpired: codes.FailedPrecondition,
	classify.Internal:            codes.Internal,
}

var jsonRPCCodes = map[int64]codes.Code{
	-32600: codes.InvalidArgument,
	-32601: codes.Unimplemented,
	-32602: codes.InvalidArgument,
}

// refusal is a failure of the service's own, before anything was sent.
func refusal(reason classify.Reason, format string, args ...any) *pool.Failure {
	return &pool.Failure{Reason: reason, Execution: classify.NotStarted, Message: fmt.Sprintf(format, args...)}
}

func statusLayer() layer {
	return layer{
		func(ctx context.Context, req any, _ *grpc.UnaryServerInfo, next grpc.UnaryHandler) (any, error) {
			resp, err := next(ctx, req)
			return resp, report(ctx, err)
		},
		func(srv any, stream grpc.ServerStream, _ *grpc.StreamServerInfo, next grpc.StreamHandler) error {
			return report(stream.Context(), next(srv, stream))
		},
	}
}

// report turns a failure into a status and its trailers. It sets no headers:
// clients retry only a response that is all trailers.
func report(ctx context.Context, err error) error {
	failure, ok := errors.AsType[*pool.Failure](err)
	if !ok {
		return err
	}
	trailers := metadata.Pairs("toolpool-reason", string(failure.Reason), "toolpool-execution", string(failure.Execution))
	details := []protoadapt.MessageV1{
		&errdetails.ErrorInfo{
			Domain:   "toolpool",
			Reason:   string(failure.Reason),
			Metadata: map[string]string{"execution": string(failure.Execution)},
		},
		callFailure(failure),
	}
	if wait := failure.RetryAfter; wait > 0 {
		trailers.Set("grpc-retry-pushback-ms", strconv.FormatInt(int64((wait-1)/time.Millisecond)+1, 10))
		details = append(details, &errdetails.RetryInfo{RetryDelay: durationpb.New(wait)})
	}
	_ = grpc.SetTrailer(ctx, trailers) // It fails only if the caller has gone.

	plain := status.New(codeOf(ctx, failure), statusMessage(failure.Message))
	detailed, _ := plain.WithDetails(details...) // The status is worth sending without them.
	return cmp.Or(detailed, plain).Err()
}

func codeOf(ctx context.Context, failure *pool.Failure) codes.Code {
	// A replica of a later release may have stored a reason that is not known here.
	code := cmp.Or(reasonCodes[failure.Reason], codes.Unknown)
	deadline, hasDeadline := ctx.Deadline()
	switch {
	case failure.Reason == classify.UpstreamError && failure.RPCError != nil:
		return cmp.Or(jsonRPCCodes[failure.RPCError.Code], code)
	case failure.Reason == classify.Cancelled && hasDeadline && time.Until(deadline) <= 0:
		return codes.DeadlineExceeded
	case failure.Execution != classify.NotStarted && (code == codes.Unavailable || code == codes.ResourceExhausted):
		return codes.Aborted // Stock retry policies would run the tool again.
	}
	return code
}

func callFailure(failure *pool.Failure) *pb.CallFailure {
	detail := &pb.CallFailure{
		Reason:     pb.FailureReason(pb.FailureReason_value["FAILURE_REASON_"+string(failure.Reason)]),
		Execution:  pb.Execution(pb.Execution_value["EXECUTION_"+string(failure.Execution)]),
		HttpStatus: count(failure.HTTPStatus),
		Replayed:   failure.Info.Replayed,
	}
	if rpc := failure.RPCError; rpc != nil {
		detail.JsonrpcCode = new(rpc.Code)
		detail.JsonrpcMessage = shorten(validUTF8(rpc.Message), maxRPCMessage)
		if data := exactJSON(rpc.Data); len(data) <= maxRPCData {
			detail.JsonrpcDataJson = data
		}
	}
	return detail
}

func statusMessage(message string) string {
	message = validUTF8(message)
	for limit := maxEncodedMessage; ; limit -= limit / 8 {
		if short := shorten(message, limit); percentEncodedLen(short) <= maxEncodedMessage {
			return short
		}
	}
}

func percentEncodedLen(s string) int {
	n := len(s)
	for i := range len(s) {
		if s[i] < ' ' || s[i] > '~' || s[i] == '%' {
			n += 2
		}
	}
	return n
}
