package valkeytest

import (
	"io"
	"net"
	"sync"
	"sync/atomic"
)

// Relay is a network between one replica and the server that can lose either
// direction in silence.
type Relay struct {
	Addr                      string
	DropRequests, DropReplies atomic.Bool
}

// Relay starts a relay to the server, which lasts until the test ends.
func (s *Server) Relay() *Relay {
	listener, _ := Listen(s.t)
	r := &Relay{Addr: listener.Addr().String()}
	var wg sync.WaitGroup
	s.t.Cleanup(func() {
		listener.Close()
		wg.Wait()
	})
	wg.Go(func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			server, err := net.Dial("tcp", s.Addr)
			if err != nil {
				client.Close()
				continue
			}
			wg.Go(func() { forward(server, client, &r.DropRequests) })
			wg.Go(func() { forward(client, server, &r.DropReplies) })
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
