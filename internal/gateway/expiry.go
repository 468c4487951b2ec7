package gateway

import (
	"context"
	"errors"
	"time"

	"github.com/toolpool/toolpool/classify"
	"github.com/toolpool/toolpool/internal/access"
	"github.com/toolpool/toolpool/pool"
)

// This file has the rules for tokens that expire.

var errTokenExpired = errors.New("the token has expired")

// UntilExpiry cancels a stream or a wait when its token expires, and then fails as
// UNAUTHENTICATED. A call that is cut short keeps what it says about its tool.
func UntilExpiry(ctx context.Context, who access.Principal, work func(context.Context) error) error {
	expiry := who.Expiry()
	if expiry.IsZero() {
		return work(ctx)
	}
	// A deadline would end a wait shortly before it, and with no error.
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer time.AfterFunc(time.Until(expiry), func() { cancel(errTokenExpired) }).Stop()
	err := work(ctx)
	if err == nil || !errors.Is(context.Cause(ctx), errTokenExpired) {
		return err
	}
	expired := Refusal(classify.Unauthenticated, "The bearer token expired while the request was open.")
	if failure, ok := errors.AsType[*pool.Failure](err); ok {
		if failure.Reason != classify.Cancelled && failure.Reason != classify.Unauthenticated {
			return err
		}
		expired.Execution, expired.Info = failure.Execution, failure.Info
	}
	return expired
}

// runWatch is run for a stream that would otherwise outlive its token.
func (g *Gateway) runWatch(ctx context.Context, op *operation, work func(context.Context) error) error {
	return g.run(ctx, op, func() error { return UntilExpiry(ctx, op.Who, work) })
}

// checkRepeat corrects a refusal of a request that has a key, since an earlier request
// with that key may have run the tool, under a token that was still good.
func (g *Gateway) checkRepeat(ctx context.Context, op *operation, err error) error {
	who := op.Who.BeforeExpiry()
	if who.Err() == nil {
		call := pool.Call{Caller: who.Name(), User: userOf(who), Server: op.server, IdempotencyKey: op.Key, StoreID: op.StoreID, Continuation: &pool.Continuation{Token: op.Token}}
		return g.pool.Calls().CheckRefusal(ctx, call, err)
	}
	failure, ok := errors.AsType[*pool.Failure](err)
	if !ok || !who.HasJWT() {
		return err
	}
	unknown := *failure
	unknown.Execution = classify.MayHaveRun
	unknown.Message += " Without its user, nobody can tell whether an earlier call with this idempotency key has run."
	return &unknown
}
