package sdk_test

import (
	"strings"
	"time"

	pb "github.com/toolpool/toolpool/gen/toolpool/v1"
	"github.com/toolpool/toolpool/internal/pause"
)

// addApprover has "send" wait for approval. The approver kills toolpool while each call
// waits, and then denies the calls to "never".
func addApprover(w *world) {
	w.server("mail")["tools"] = object{"require_approval": []string{"send"}}
	ctx, done := w.t.Context(), make(chan struct{})
	w.t.Cleanup(func() { <-done })
	calls := func() pb.CallServiceClient {
		w.lifecycle.Lock()
		defer w.lifecycle.Unlock()
		if w.toolpool == nil {
			return nil
		}
		return pb.NewCallServiceClient(w.toolpool.Conn)
	}
	go func() {
		defer close(done)
		for pause.For(ctx.Done(), 20*time.Millisecond) {
			if calls() == nil {
				continue
			}
			waiting, _ := calls().ListCalls(ctx, &pb.ListCallsRequest{State: pb.CallState_CALL_STATE_AWAITING_APPROVAL})
			for _, call := range waiting.GetCalls() {
				var shown *pb.GetCallResponse
				err := w.restart(nil)
				if err == nil {
					shown, err = calls().GetCall(ctx, &pb.GetCallRequest{Ref: &pb.GetCallRequest_Id{Id: call.Id}})
				}
				if err == nil {
					approve := !strings.Contains(shown.Call.Approval.ArgumentsJson, "never")
					_, err = calls().DecideCall(ctx, &pb.DecideCallRequest{Id: call.Id, Approve: approve, Note: "by the book"})
				}
				if err != nil && ctx.Err() == nil {
					w.t.Error(err)
				}
			}
		}
	}()
}
