package daemon

import (
	"context"
	"fmt"
	"os"
	"syscall"
	"time"

	"github.com/toolpool/toolpool/internal/access"
	"github.com/toolpool/toolpool/internal/front/mcp"
)

// lastResponsesWait is how long a client gets to read its responses after the pool has stopped.
const lastResponsesWait = time.Second

// RunStdio serves one MCP client on standard input and output, until that input ends or
// a signal comes. server is the one that the client uses, or empty for all. user names its end user, if any.
func RunStdio(opts Options, server string, user access.Credentials) error {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	stops, hangups := catch(syscall.SIGTERM, os.Interrupt), catch(syscall.SIGHUP)
	catch(syscall.SIGPIPE)

	opts.stdio = true
	started := time.Now()
	file, err := opts.load()
	if err != nil {
		return err
	}
	if _, known := file.Pool.Servers[server]; server != "" && !known {
		return fmt.Errorf("--server: the configuration has no server named %q", server)
	}
	d := &daemon{Options: opts, first: file, current: file, memoryLimit: limitMemory(file.MemoryLimit)}
	defer d.closeRecords()
	if err := d.start(nil, nil); err != nil {
		return err
	}
	go d.reloadOnSignal(ctx, hangups)
	if d.Watch {
		go d.reloadOnChange(ctx, stampUnchangedSince(started, file.Sources))
	}

	ended := make(chan struct{})
	go func() {
		defer close(ended)
		(&mcp.Stdio{In: os.Stdin, Out: os.Stdout, Server: server, Carry: mcp.New(d.gateway, d.Logger).Carrier(user)}).Run(ctx)
	}()
	select {
	case <-ended:
	case <-stops:
	}
	d.drain(stops)
	cancel()
	select {
	case <-ended:
	case <-time.After(lastResponsesWait):
	}
	return nil
}
