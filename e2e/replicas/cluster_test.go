// Package replicas tests three replicas behind HAProxy that share Valkey, with
// the HAProxy and Valkey settings of examples/deploy.
package replicas

import (
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"

	"github.com/toolpool/toolpool/e2e/internal/harness"
	pb "github.com/toolpool/toolpool/gen/toolpool/v1"
	"github.com/toolpool/toolpool/internal/testing/wait"
)

const (
	examples      = "../../examples/deploy/"
	storePassword = "store-password"
	turnBudget    = 5
	burst         = 6
)

const config = `
store: redis://:%s@%s
callers:
  agent: {token: agent-token-0123456789, admin: true}
  ann: {token: ann-token-0123456789, approves: true}
  bob: {token: bob-token-0123456789, approves: true}
  limited: {token: limited-token-0123456789, rate_limit: {per_second: 0.001, burst: %d}}
mcp_servers:
  bank:
    url: %s
    headers: {X-Replica: "%d"}
    max_calls_per_turn: %d
`

// retryPolicy is plain gRPC: the client knows nothing of toolpool.
const retryPolicy = `{"methodConfig": [{
  "name": [{"service": "toolpool.v1.ToolService"}],
  "retryPolicy": {
    "maxAttempts": 5, "initialBackoff": "0.2s", "maxBackoff": "2s", "backoffMultiplier": 2,
    "retryableStatusCodes": [%s]
  }
}]}`

type cluster struct {
	t        *testing.T
	bank     *bank
	servers  string // further entries of mcp_servers
	replicas [3]*harness.Toolpool

	store               *harness.Process
	storeAddr, storeDir string

	haproxy *harness.Process
	// Both go through HAProxy. balanced retries what is safe for any call, and withKeys also what a key makes safe.
	balanced, withKeys pb.ToolServiceClient
}

func startCluster(t *testing.T, servers ...string) *cluster {
	c := &cluster{t: t, bank: startBank(t), servers: strings.Join(servers, "\n"), storeAddr: freeAddr(t), storeDir: t.TempDir()}
	c.startStore()
	for i := range c.replicas {
		c.startReplica(i, "")
	}

	addr := freeAddr(t)
	haproxy := exec.Command("haproxy", "-db", "-f", examples+"haproxy.cfg")
	haproxy.Env = append(os.Environ(), "LISTEN="+addr)
	for i, replica := range c.replicas {
		haproxy.Env = append(haproxy.Env, fmt.Sprintf("REPLICA_%d=%s", i+1, replica.Addr))
	}
	c.haproxy = harness.Run(t, haproxy)
	retrying := func(codes string) pb.ToolServiceClient {
		conn, err := harness.Dial(addr, grpc.WithDefaultServiceConfig(fmt.Sprintf(retryPolicy, codes)))
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { conn.Close() })
		return pb.NewToolServiceClient(conn)
	}
	c.balanced, c.withKeys = retrying(`"UNAVAILABLE"`), retrying(`"UNAVAILABLE", "ABORTED"`)
	c.awaitReplicas()
	return c
}

func (c *cluster) startStore() {
	host, port, _ := net.SplitHostPort(c.storeAddr)
	c.store = harness.Run(c.t, exec.Command("valkey-server", examples+"valkey.conf",
		"--bind", host, "--port", port, "--dir", c.storeDir, "--requirepass", storePassword))
	c.store.MustExpect(c.t, "Ready to accept connections")
}

func (c *cluster) startReplica(i int, addr string) {
	c.replicas[i] = harness.Serve(c.t, harness.Options{
		Listen: addr,
		Config: fmt.Sprintf(config, storePassword, c.storeAddr, burst, c.bank.URL, i, turnBudget) + c.servers,
	})
}

// awaitReplicas waits until every replica answers keyed calls through HAProxy.
func (c *cluster) awaitReplicas() {
	c.t.Helper()
	seen := map[string]bool{}
	wait.Until(c.t, "all replicas", func() bool {
		if reply, err := c.balanced.CallTool(as(c.t, "agent"), payment(newID())); err == nil {
			seen[receiptOf(reply).Replica] = true
		}
		return len(seen) == len(c.replicas)
	})
}

// storeCommands returns how often the store has run each command, leaving out
// the pings of idle connections, the replicas' polls and what it takes to ask.
func (c *cluster) storeCommands() map[string]int {
	c.t.Helper()
	info, err := exec.Command("valkey-cli", "-u", "redis://default:"+storePassword+"@"+c.storeAddr, "INFO", "commandstats").Output()
	if err != nil {
		c.t.Fatal(err)
	}
	counts := map[string]int{}
	for line := range strings.Lines(string(info)) {
		name, stats, ok := strings.Cut(strings.TrimPrefix(line, "cmdstat_"), ":calls=")
		if ok && name != "ping" && name != "auth" && name != "info" {
			calls, _, _ := strings.Cut(stats, ",")
			counts[name], _ = strconv.Atoi(calls)
		}
	}
	// A poll is one script that only reads, and nothing else runs SRANDMEMBER. Any other
	// script still shows as an EVALSHA.
	counts["evalsha"] -= counts["srandmember"]
	for _, read := range []string{"srandmember", "time", "zrange", "zrangebylex", "zscore"} {
		delete(counts, read)
	}
	return counts
}

// as returns the context of a caller, with further pairs of metadata.
func as(t *testing.T, caller string, pairs ...string) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), harness.Patience)
	t.Cleanup(cancel)
	return metadata.AppendToOutgoingContext(ctx, append(pairs, "authorization", "Bearer "+caller+"-token-0123456789")...)
}

func freeAddr(t *testing.T) string {
	addr, err := harness.FreeAddr()
	if err != nil {
		t.Fatal(err)
	}
	return addr
}
