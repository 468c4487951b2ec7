// Package harness runs the built toolpool binary, and the programs around it,
// for tests and for main packages such as a benchmark.
package harness

import (
	"cmp"
	"context"
	"errors"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	pb "github.com/toolpool/toolpool/gen/toolpool/v1"
)

// These match the log in its text form and in its JSON form.
const listeningLine = `(?m)^.*\bmsg"?[=:]"?listening\b.*\n`

var (
	addrField        = regexp.MustCompile(`\baddr"?[=:]"?([^\s"]+)`)
	metricsAddrField = regexp.MustCompile(`\bmetrics_addr"?[=:]"?([^\s"]+)`)
)

// Options says how to run `toolpool serve`.
type Options struct {
	// Config is the text of a config file, in YAML or JSON. Empty means no file.
	Config string
	// Listen is the address to serve on. The default is a free loopback port.
	Listen string
	// Args are further arguments, such as --demo.
	Args []string
	// Env is added to this process's environment.
	Env []string
	// Binary replaces the one that TOOLPOOL_BIN names.
	Binary string
	// Log, if set, gets a copy of toolpool's stderr.
	Log io.Writer
}

// Toolpool is a running `toolpool serve` and a plaintext connection to it.
type Toolpool struct {
	*Process

	Addr        string
	MetricsAddr string
	// Dir is a temporary folder: the working and state directory.
	Dir string
	// ConfigPath can be rewritten ahead of a reload.
	ConfigPath string

	Conn      *grpc.ClientConn
	Tools     pb.ToolServiceClient
	Resources pb.ResourceServiceClient
	Prompts   pb.PromptServiceClient
	Admin     pb.AdminServiceClient
}

// Start runs toolpool and returns once it listens. ctx bounds only that wait:
// end it with [Toolpool.Stop].
func Start(ctx context.Context, opts Options) (*Toolpool, error) {
	dir, err := os.MkdirTemp("", "toolpool-e2e-")
	if err != nil {
		return nil, err
	}
	tp := &Toolpool{Dir: dir, ConfigPath: filepath.Join(dir, "toolpool.yaml")}
	if tp.Process, err = tp.launch(opts); err != nil {
		return nil, errors.Join(err, os.RemoveAll(dir))
	}
	if err := tp.connect(ctx); err != nil {
		tp.Kill()
		return nil, errors.Join(err, os.RemoveAll(dir))
	}
	return tp, nil
}

func (tp *Toolpool) launch(opts Options) (*Process, error) {
	binary := cmp.Or(opts.Binary, os.Getenv("TOOLPOOL_BIN"))
	if !filepath.IsAbs(binary) {
		return nil, errors.New("set TOOLPOOL_BIN to the absolute path of the toolpool binary, as `make e2e` does")
	}
	args := []string{"serve", "--listen", cmp.Or(opts.Listen, "127.0.0.1:0")}
	if opts.Config != "" {
		if err := os.WriteFile(tp.ConfigPath, []byte(opts.Config), 0o600); err != nil {
			return nil, err
		}
		args = append(args, "--config", tp.ConfigPath)
	}
	cmd := exec.Command(binary, append(args, opts.Args...)...)
	cmd.Dir, cmd.Stderr = tp.Dir, opts.Log
	cmd.Env = append(append(os.Environ(), "XDG_STATE_HOME="+tp.Dir), opts.Env...)
	return StartProcess(cmd)
}

func (tp *Toolpool) connect(ctx context.Context) error {
	line, err := tp.Expect(ctx, listeningLine)
	if err != nil {
		return err
	}
	addr := addrField.FindStringSubmatch(line[0])
	if addr == nil {
		return errors.New("no address in the log line " + line[0])
	}
	tp.Addr = addr[1]
	if metrics := metricsAddrField.FindStringSubmatch(line[0]); metrics != nil {
		tp.MetricsAddr = metrics[1]
	}
	if tp.Conn, err = Dial(tp.Addr); err != nil {
		return err
	}
	tp.Tools, tp.Resources = pb.NewToolServiceClient(tp.Conn), pb.NewResourceServiceClient(tp.Conn)
	tp.Prompts, tp.Admin = pb.NewPromptServiceClient(tp.Conn), pb.NewAdminServiceClient(tp.Conn)
	return nil
}

// Stop closes the connection, terminates toolpool and removes its folder. The
// error is nil only if toolpool exited with code 0. It may be called again.
func (tp *Toolpool) Stop() error {
	_ = tp.Conn.Close() // fails only the second time
	return errors.Join(tp.Terminate(), os.RemoveAll(tp.Dir))
}

// Dial makes a connection, in plaintext unless opts say otherwise.
func Dial(addr string, opts ...grpc.DialOption) (*grpc.ClientConn, error) {
	plaintext := grpc.WithTransportCredentials(insecure.NewCredentials())
	return grpc.NewClient(addr, append([]grpc.DialOption{plaintext}, opts...)...)
}
