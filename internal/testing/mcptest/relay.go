package mcptest

import (
	"encoding/gob"
	"fmt"
	"net"
	"os"
	"os/signal"
	"sync/atomic"
	"syscall"
)

// relayFlag and an address, as its first arguments, turn any binary that imports
// this package into a child that relays its stdio to a [Server].
const relayFlag = "-mcptest.relay"

// An init spares each test package a hook in TestMain.
func init() {
	if len(os.Args) >= 3 && os.Args[1] == relayFlag {
		// os.Exit would wait for a second under the race detector.
		syscall.Exit(relay(os.Args[2]))
	}
}

// order is one instruction from a server to its child.
type order struct {
	Verb verb
	Data []byte
	Code int
}

type verb int

const (
	startReading verb = iota
	stopReading
	writeStdout
	writeStderr
	linger
	exit
)

// relay obeys a server until told to exit or until the server is gone.
func relay(addr string) (exitCode int) {
	conn, err := net.Dial("tcp", addr)
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		return 1
	}
	_, _ = fmt.Fprintln(conn, os.Getpid())
	var deaf, lingering atomic.Bool
	for orders := gob.NewDecoder(conn); ; {
		var o order
		if orders.Decode(&o) != nil {
			return 1
		}
		switch o.Verb {
		case startReading:
			go relayStdin(conn, &deaf, &lingering)
		case stopReading:
			deaf.Store(true)
		case writeStdout:
			_, _ = os.Stdout.Write(o.Data)
		case writeStderr:
			_, _ = os.Stderr.Write(o.Data)
		case linger:
			lingering.Store(true)
			signal.Ignore(syscall.SIGTERM, os.Interrupt)
		case exit:
			return o.Code
		}
	}
}

func relayStdin(conn net.Conn, deaf, lingering *atomic.Bool) {
	buffer := make([]byte, 32<<10)
	for {
		n, err := os.Stdin.Read(buffer)
		if deaf.Load() {
			return
		}
		_, _ = conn.Write(buffer[:n])
		if err != nil {
			break
		}
	}
	if !lingering.Load() {
		syscall.Exit(0)
	}
}
