package pool

import (
	"encoding/json"

	"github.com/toolpool/toolpool/classify"
	"github.com/toolpool/toolpool/internal/store"
)

// storedHead is the small part of a keyed call's outcome. It is stored as JSON
// that replicas of other releases read, so fields may only be added.
type storedHead struct {
	Failure *Failure `json:"failure,omitempty"`
	Info    CallInfo `json:"info,omitzero"`
	// Input is set if the body is an InputRequired, and not a result.
	Input bool `json:"input,omitempty"`
	// Brief is set if Failure is cut down to fit, and the body is all of it.
	Brief bool `json:"brief,omitempty"`
}

func toStore(result *Result, failure *Failure) store.Outcome {
	head, body := storedHead{Failure: failure}, []byte(nil)
	if result != nil {
		head.Info, head.Input = result.Info, result.InputRequired != nil
		if body = result.JSON; head.Input {
			body, _ = json.Marshal(result.InputRequired) // Plain structs always encode.
		}
	}
	encoded, _ := json.Marshal(head)
	if failure != nil && len(encoded) > store.MaxHeadBytes {
		body, _ = json.Marshal(failure)
		encoded, _ = json.Marshal(storedHead{Failure: brief(*failure), Brief: true})
	}
	return store.Outcome{Head: encoded, Body: body}
}

// brief leaves out the parts of a failure that can be long.
func brief(f Failure) *Failure {
	f.Message = "The call with this idempotency key failed, and the details are no longer stored."
	f.Similar, f.Info.Warning, f.Info.Endpoint = nil, "", ""
	if f.RPCError != nil {
		f.RPCError = &classify.RPCError{Code: f.RPCError.Code}
	}
	return &f
}

func replay(stored *store.Outcome) (*Result, *Failure) {
	var head storedHead
	result := &Result{JSON: stored.Body}
	err := json.Unmarshal(stored.Head, &head)
	if err == nil && head.Input && !stored.BodyDropped {
		result.JSON, err = nil, json.Unmarshal(stored.Body, &result.InputRequired)
	}
	if err == nil && head.Brief && !stored.BodyDropped {
		err = json.Unmarshal(stored.Body, head.Failure)
	}
	failure := head.Failure
	switch {
	case stored.Abandoned:
		failure = unfinished(classify.ConnectionLost, "The replica that ran the call with this idempotency key was lost, or the store failed. The tool may have run.")
	case err != nil:
		failure = unfinished(classify.Internal, "The stored outcome for this idempotency key cannot be read: %v.", err)
	case failure == nil && stored.BodyDropped:
		failure = &Failure{
			Reason: classify.ResultExpired, Execution: classify.Answered, Info: head.Info,
			Message: "The call with this idempotency key was answered, but its result is no longer stored.",
		}
	}
	if failure != nil {
		failure.Info.Replayed = true
		return nil, failure
	}
	result.Info = head.Info
	result.Info.Replayed = true
	return result, nil
}
