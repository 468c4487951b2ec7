package auth

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"runtime"
	"time"

	"github.com/toolpool/toolpool/internal/upstream/procgroup"
)

func commandOutput(ctx context.Context, argv []string) ([]byte, error) {
	var output cappedBuffer
	cmd := exec.CommandContext(ctx, argv[0], argv[1:]...)
	cmd.Stdout = &output
	cmd.WaitDelay = time.Second // a descendant may keep the output open
	err := runInGroup(cmd)
	switch {
	case output.full:
		return nil, fmt.Errorf("printed more than the limit of %d bytes", maxTokenBytes)
	case ctx.Err() != nil:
		return nil, temporary(fmt.Errorf("no token within %v", workTimeout))
	case err != nil && !errors.Is(err, exec.ErrWaitDelay):
		return nil, err
	}
	return output.data.Bytes(), nil
}

// runInGroup leaves no descendant behind, however often a command hangs.
func runInGroup(cmd *exec.Cmd) error {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	cmd.SysProcAttr = procgroup.Attributes()
	if err := cmd.Start(); err != nil {
		return err
	}
	defer procgroup.Of(cmd.Process).Kill()
	return cmd.Wait()
}

type cappedBuffer struct {
	data bytes.Buffer
	full bool
}

func (b *cappedBuffer) Write(p []byte) (int, error) {
	if b.data.Len()+len(p) > maxTokenBytes {
		b.full = true
		return 0, io.ErrShortWrite
	}
	return b.data.Write(p)
}
