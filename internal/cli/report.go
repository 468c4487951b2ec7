package cli

import (
	"encoding/json"
	"errors"
	"strings"

	"google.golang.org/grpc/status"

	toolpoolv1 "github.com/toolpool/toolpool/gen/toolpool/v1"
)

// callError is the failure of a tool call that was sent.
type callError struct{ error }

func (e callError) Unwrap() error { return e.error }

// failure is an error in the form that --json prints.
type failure struct {
	Message   string `json:"message"`
	Reason    string `json:"reason,omitempty"`
	Execution string `json:"execution"`
}

var executions = map[string]string{
	"NOT_STARTED":  "the tool did not run",
	"MAY_HAVE_RUN": "the tool may have run",
	"ANSWERED":     "the server answered",
}

var hints = map[string]string{
	"UNAUTHENTICATED": "Give a token with TOOLPOOL_TOKEN or --token-file, or a certificate with --tls-cert and --tls-key.",
	"INPUT_REQUIRED":  "Call it from a terminal, or pass --interactive to read the answers from standard input.",
}

func describeFailure(err error) failure {
	f := failure{Message: err.Error(), Execution: "NOT_STARTED"}
	if errors.As(err, new(callError)) {
		f.Execution = "MAY_HAVE_RUN"
	}
	var rpc interface{ GRPCStatus() *status.Status }
	if !errors.As(err, &rpc) {
		return f
	}
	f.Message = "the request ended without an answer from toolpool: " + asLine(rpc.GRPCStatus().Message())
	for _, detail := range rpc.GRPCStatus().Details() {
		if detail, ok := detail.(*toolpoolv1.CallFailure); ok {
			f.Message = rpc.GRPCStatus().Message()
			f.Reason = strings.TrimPrefix(detail.GetReason().String(), "FAILURE_REASON_")
			f.Execution = strings.TrimPrefix(detail.GetExecution().String(), "EXECUTION_")
		}
	}
	return f
}

// report tells the user why a command failed.
func (a *app) report(err error) {
	f := describeFailure(err)
	if a.json {
		encoded, _ := json.Marshal(map[string]failure{"error": f}) // Strings always encode.
		a.stdout.printf("%s\n", asBlock(string(encoded)))
	}
	a.stderr.printf("%s %s\n", a.stderr.paint(red, "toolpool:"), asBlock(strings.TrimSpace(f.Message)))
	if errors.As(err, new(callError)) {
		a.stderr.printf("%s: %s.\n", strings.TrimPrefix(f.Reason+", "+f.Execution, ", "), executions[f.Execution])
	}
	if hint := hints[f.Reason]; hint != "" {
		a.stderr.printf("%s\n", hint)
	}
}
