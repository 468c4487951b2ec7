package sdk_test

import (
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/toolpool/toolpool/e2e/internal/harness"
	pb "github.com/toolpool/toolpool/gen/toolpool/v1"
)

// Each script makes this many calls to warm up, and then as many that it times.
const costCalls = 300

// BenchmarkCost has a framework's tool call server-everything's echo, one call after
// another: through the framework's own MCP client on stdio, and through toolpool.
func BenchmarkCost(b *testing.B) {
	server := []string{node.program, harness.ReferenceServer("everything")}
	for _, c := range []struct {
		runtime
		script  string
		clients []string
	}{
		{node, "typescript/cost.ts", []string{"ai-direct", "ai-toolpool", "agents-direct", "agents-toolpool"}},
		{openaiAgents, "python/cost.py", []string{"agents-direct", "agents-toolpool", "blocking"}},
		{langchain, "python/cost.py", []string{"langchain-toolpool"}},
	} {
		for _, client := range c.clients {
			b.Run(strings.Split(c.script, "/")[0]+"/"+client, func(b *testing.B) {
				config := object{"mcp_servers": object{"everything": object{"command": server[0], "args": server[1:]}}}
				tp := harness.Serve(b, harness.Options{Config: encode(config)})
				_, err := tp.Tools.ListTools(b.Context(), &pb.ListToolsRequest{})
				must(b, err)

				before := cpuMillis(b, tp.Pid())
				var cost struct {
					Latencies []float64
					CPU       float64
				}
				args := append([]string{client, strconv.Itoa(costCalls)}, server...)
				must(b, json.Unmarshal([]byte(output(b, c.command(b, tp.Addr, c.script, args...))), &cost))
				slices.Sort(cost.Latencies)
				b.ReportMetric(0, "ns/op")
				b.ReportMetric(cost.Latencies[costCalls/2], "median-ms")
				b.ReportMetric(cost.CPU/costCalls, "client-cpu-ms")
				b.ReportMetric((cpuMillis(b, tp.Pid())-before)/(2*costCalls), "toolpool-cpu-ms")
			})
		}
	}
}

// cpuMillis adds up the fields utime and stime of proc_pid_stat(5), which count 10 ms each.
func cpuMillis(b *testing.B, pid int) float64 {
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	must(b, err)
	var user, system float64
	_, err = fmt.Sscan(strings.Join(strings.Fields(string(stat))[13:15], " "), &user, &system)
	must(b, err)
	return 10 * (user + system)
}
