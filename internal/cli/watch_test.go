//go:build unix

package cli

import (
	"io"
	"net"
	"strings"
	"sync"
	"syscall"
	"testing"

	toolpoolv1 "github.com/toolpool/toolpool/gen/toolpool/v1"
	"github.com/toolpool/toolpool/internal/testing/mcptest"
)

func TestWatchReadsLikeALogAndOutlastsARestart(t *testing.T) {
	t.Parallel()
	args := []string{"--demo", "--listen", "unix:" + socketPath(t)}
	s := serve(t, args...)
	s.dial().awaitState(t, "demo", "READY")
	s.run("watch", "nope").exits(exitFailed).says(`nope`)

	watch := s.run("watch").start()
	watch.stdout.await(t, `^\d{4}-\d\d-\d\d \d\d:\d\d:\d\d\.\d{3}  demo  is READY$`)
	s.run("call", "demo", "crash").exits(exitFailed)
	watch.stdout.await(t, `demo  session 1 CLOSED +\S.*\n(.*\n)*.*demo  RECONNECTING -> READY`)

	s.signal(syscall.SIGTERM).exits(0)
	watch.stdout.await(t, `-> STOPPED`)
	watch.stderr.await(t, `The watch was cut`)
	serve(t, args...)
	watch.stdout.await(t, `events were missed.*\n.*demo  is `)
	watch.signal(syscall.SIGINT).exits(0).says(`Watching again`)
}

// relay passes connections at path on to address, until cut is called.
func relay(t *testing.T, path, address string) (cut func()) {
	t.Helper()
	listener, err := net.Listen("unix", path)
	must(t, err)
	stop := make(chan struct{})
	var copying sync.WaitGroup
	copying.Go(func() {
		for {
			near, err := listener.Accept()
			if err != nil {
				return
			}
			far, err := net.Dial("tcp", address)
			if err != nil {
				t.Error(err)
				return
			}
			copying.Go(func() { _, _ = io.Copy(near, far) })
			copying.Go(func() { _, _ = io.Copy(far, near) })
			copying.Go(func() {
				<-stop
				_, _ = near.Close(), far.Close()
			})
		}
	})
	cut = sync.OnceFunc(func() {
		_ = listener.Close()
		close(stop)
		copying.Wait()
	})
	t.Cleanup(cut)
	return cut
}

func TestWatchResumesWithoutLoss(t *testing.T) {
	t.Parallel()
	s, path := serveFake(t, mcptest.Start(t, mcptest.Options{})), socketPath(t)
	c := s.dial()
	c.awaitState(t, "fake", "READY")
	cut := relay(t, path, s.addr)
	watch := command(t, "watch", "--json", "--addr", "unix:"+path).start()
	watch.stdout.await(t, `^{"resume_token":".+","snapshot":`)

	cut()
	watch.stderr.await(t, `The watch was cut`)
	_, err := c.Reconnect(t.Context(), &toolpoolv1.ReconnectRequest{Server: "fake"})
	must(t, err)
	relay(t, path, s.addr)
	watch.stdout.await(t, `"session":{"generation":"2","state":"SESSION_STATE_READY"}`)
	if snapshots := strings.Count(watch.stdout.String(), `"snapshot"`); snapshots != 1 {
		t.Errorf("the watch started again in place of resuming:\n%s", &watch.stdout)
	}
}
