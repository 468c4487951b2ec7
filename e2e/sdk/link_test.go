package sdk_test

import (
	"io"
	"net"
	"sync"
	"testing"
)

// link is the network between an SDK and toolpool. A test can cut it.
type link struct {
	addr string

	mu     sync.Mutex
	target string
	conns  []net.Conn
}

func newLink(t *testing.T, target string) *link {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	l := &link{addr: listener.Addr().String(), target: target}
	t.Cleanup(func() {
		listener.Close()
		l.route("")
	})
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			l.forward(conn)
		}
	}()
	return l
}

// route drops every connection. New ones go to the Unix socket target, or nowhere if it is empty.
func (l *link) route(target string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, conn := range l.conns {
		conn.Close()
	}
	l.target, l.conns = target, nil
}

func (l *link) forward(client net.Conn) {
	l.mu.Lock()
	defer l.mu.Unlock()
	server, err := net.Dial("unix", l.target)
	if err != nil {
		client.Close()
		return
	}
	l.conns = append(l.conns, client, server)
	go pipe(client, server)
	go pipe(server, client)
}

func pipe(to, from net.Conn) {
	_, _ = io.Copy(to, from) // an error is one more way for a connection to end
	to.Close()
}
