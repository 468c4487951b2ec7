//go:build valkey

package store

import (
	"io"
	"net"
	"os/exec"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/valkey-io/valkey-go"
)

// testTiming shortens the lease, and leaves a loaded machine time to renew it.
var testTiming = timing{
	lease: time.Second, grace: 2 * time.Second, renew: 100 * time.Millisecond,
	timeout: 3 * time.Second, retry: 20 * time.Millisecond, ping: 100 * time.Millisecond,
}

// valkeyServer is the valkey-server on PATH, with its data in a temporary folder.
type valkeyServer struct {
	t       *testing.T
	addr    string
	args    []string
	process *exec.Cmd
}

const password = "hunter2"

var usedPorts sync.Map

// listen never returns a port twice, since a test's server may be away from its own.
func listen(t *testing.T) (_ net.Listener, port string) {
	for {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		must(t, err)
		port = strconv.Itoa(listener.Addr().(*net.TCPAddr).Port)
		if _, used := usedPorts.LoadOrStore(port, true); !used {
			return listener, port
		}
		listener.Close()
	}
}

func freePort(t *testing.T) string {
	listener, port := listen(t)
	listener.Close()
	return port
}

// startValkey also makes the test parallel.
func startValkey(t *testing.T, args ...string) *valkeyServer {
	t.Parallel()
	return newValkey(t, args...)
}

func newValkey(t *testing.T, args ...string) *valkeyServer {
	port := freePort(t)
	v := &valkeyServer{t: t, addr: "127.0.0.1:" + port, args: append([]string{
		"--bind", "127.0.0.1", "--port", port, "--dir", t.TempDir(), "--requirepass", password,
		"--save", "", "--appendonly", "yes", "--appendfsync", "no",
	}, args...)}
	t.Cleanup(v.kill)
	v.start()
	return v
}

func (v *valkeyServer) start() {
	v.process = exec.Command("valkey-server", v.args...)
	must(v.t, v.process.Start())
	eventually(v.t, "valkey-server", func() bool { return v.try("DBSIZE").Error() == nil })
}

func (v *valkeyServer) kill() {
	if v.process.Process != nil {
		_ = v.process.Process.Kill()
		_ = v.process.Wait()
	}
}

func (v *valkeyServer) try(command ...string) valkey.ValkeyResult {
	client, err := valkey.NewClient(valkey.ClientOption{
		InitAddress: []string{v.addr}, Password: password, ForceSingleClient: true, DisableCache: true,
	})
	if client != nil {
		defer client.Close()
	}
	if err != nil {
		return valkey.NewErrorResult(err)
	}
	return client.Do(v.t.Context(), client.B().Arbitrary(command...).Build())
}

func (v *valkeyServer) do(command ...string) valkey.ValkeyResult {
	v.t.Helper()
	reply := v.try(command...)
	must(v.t, reply.Error())
	return reply
}

// replica opens the store at addr, which is the server's own or a relay's.
func replica(t *testing.T, addr string) *shared {
	s := newShared(endpoint{addr: addr, password: password}, testTiming, defaultLimits, new(logBuffer).logger())
	t.Cleanup(s.Close)
	awaitLink(t, s, true)
	return s
}

func awaitLink(t *testing.T, s *shared, up bool) {
	t.Helper()
	eventually(t, "the link", func() bool { return (s.link.current.Load() != nil) == up })
}

// awaitIdle waits until s has nothing left to write.
func awaitIdle(t *testing.T, s *shared) {
	t.Helper()
	eventually(t, "background writes", func() bool {
		s.mu.Lock()
		defer s.mu.Unlock()
		return s.tasks == 0
	})
}

// relay is a network between one replica and the server that can lose either
// direction in silence.
type relay struct {
	addr                      string
	dropRequests, dropReplies atomic.Bool
}

func (v *valkeyServer) relay() *relay {
	listener, _ := listen(v.t)
	r := &relay{addr: listener.Addr().String()}
	var wg sync.WaitGroup
	v.t.Cleanup(func() {
		listener.Close()
		wg.Wait()
	})
	wg.Go(func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			server, err := net.Dial("tcp", v.addr)
			if err != nil {
				client.Close()
				continue
			}
			wg.Go(func() { forward(server, client, &r.dropRequests) })
			wg.Go(func() { forward(client, server, &r.dropReplies) })
		}
	})
	return r
}

// forward stays silent after its first loss, as TCP never skips bytes.
func forward(to, from net.Conn, drop *atomic.Bool) {
	defer to.Close()
	for buffer := make([]byte, 32<<10); ; {
		n, err := from.Read(buffer)
		if drop.Load() {
			_, _ = io.Copy(io.Discard, from)
			return
		}
		if _, writeErr := to.Write(buffer[:n]); err != nil || writeErr != nil {
			return
		}
	}
}
