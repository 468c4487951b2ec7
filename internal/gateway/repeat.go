package gateway

import (
	"context"
	"errors"
	"strings"

	"github.com/toolpool/toolpool/classify"
	"github.com/toolpool/toolpool/pool"
)

// checkRepeat corrects a refusal that says NOT_STARTED, if an earlier request may have
// started the same call.
func (g *Gateway) checkRepeat(ctx context.Context, op *operation, err error) error {
	who := op.Who.BeforeExpiry() // The earlier request's token was still good.
	switch {
	case op.Token != "":
		return MayHaveRun(err, "The request answers a question of a call that has begun.")
	case op.Key == "":
		return err
	case who.Err() == nil:
		call := pool.Call{Caller: who.Name(), User: userOf(who), Server: op.server, IdempotencyKey: op.Key, StoreID: op.StoreID}
		return g.pool.Calls().CheckRefusal(ctx, call, err)
	case who.HasJWT():
		return MayHaveRun(err, "Without its user, nobody can tell whether an earlier call with this idempotency key has run.")
	}
	return err
}

// MayHaveRun turns NOT_STARTED into MAY_HAVE_RUN, and adds why, if there is one, to the message.
func MayHaveRun(err error, why string) error {
	failure, ok := errors.AsType[*pool.Failure](err)
	if !ok || failure.Execution != classify.NotStarted {
		return err
	}
	corrected := *failure
	corrected.Execution, corrected.Message = classify.MayHaveRun, strings.TrimSpace(failure.Message+" "+why)
	return &corrected
}
