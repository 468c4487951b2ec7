package faulttest

import (
	"bytes"
	"context"
	"crypto/tls"
	"io"
	"net"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"golang.org/x/net/http2"
	"golang.org/x/net/http2/hpack"

	"github.com/toolpool/toolpool/internal/testing/mcptest"
)

// streamFault is what a proxy sends in the place of a stream's response. It
// reports whether the connection stays open.
type streamFault func(f *http2.Framer, stream uint32) (open bool)

func reset(code http2.ErrCode) streamFault {
	return func(f *http2.Framer, stream uint32) bool { return f.WriteRSTStream(stream, code) == nil }
}

func goAwayBefore(code http2.ErrCode) streamFault {
	return func(f *http2.Framer, stream uint32) bool { return f.WriteGoAway(max(stream, 2)-2, code, nil) == nil }
}

func TestOnlyAStreamThatWasNotProcessedIsSentAgain(t *testing.T) {
	type fault struct {
		send streamFault
		want verdict
	}
	table(t, kinds{"http2": {HTTP2: true}}, map[string]fault{
		"GOAWAY":               {goAwayBefore(http2.ErrCodeNo), answered},
		"GOAWAY with an error": {goAwayBefore(http2.ErrCodeEnhanceYourCalm), answered},
		"REFUSED_STREAM":       {reset(http2.ErrCodeRefusedStream), answered},
		"PROTOCOL_ERROR":       {reset(http2.ErrCodeProtocol), lost},
		"INTERNAL_ERROR":       {reset(http2.ErrCodeInternal), lost},
		"GOAWAY that covers the stream": {func(f *http2.Framer, stream uint32) bool {
			_ = f.WriteGoAway(stream, http2.ErrCodeNo, nil)
			return false
		}, lost},
	}, func(r *rig, c fault) {
		// After a GOAWAY the second fault meets the first stream of a new connection.
		calls := r.behindHTTP2Proxy(c.send, 2)
		r.config.MaxAttempts = 1
		r.start()
		r.call(c.want, "echo")
		if c.want == lost {
			r.equal("sends", calls.Load(), 1)
			return
		}
		r.equal("sends", calls.Load(), 3)
		r.equal("runs", r.fake.Runs("echo"), 1)
		r.unharmed()
	})
}

// behindHTTP2Proxy puts a proxy before the fake that meets the first tool calls
// with a fault. It returns the count of all the tool calls that reach the proxy.
func (r *rig) behindHTTP2Proxy(fault streamFault, times int64) *atomic.Int64 {
	lender := httptest.NewTLSServer(nil)
	lender.Close()
	listener, err := tls.Listen("tcp", "127.0.0.1:0", &tls.Config{Certificates: lender.TLS.Certificates, NextProtos: []string{"h2"}})
	r.must(err)
	r.config.URL, r.config.TLS.CAFile = "https://"+listener.Addr().String(), r.fake.CAFile
	r.fake.On("GET", httpStatus(405, ""))
	proxy := &http2Proxy{fake: r.fake, fault: fault, times: times}
	var serving sync.WaitGroup
	serving.Go(func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			context.AfterFunc(r.Context(), func() { _ = conn.Close() })
			serving.Go(func() { proxy.serve(conn) })
		}
	})
	r.Cleanup(func() { _ = listener.Close(); serving.Wait() })
	return &proxy.calls
}

type http2Proxy struct {
	fake  *mcptest.Server
	fault streamFault
	times int64
	calls atomic.Int64
}

func (p *http2Proxy) serve(conn net.Conn) {
	defer conn.Close()
	_, _ = io.CopyN(io.Discard, conn, int64(len(http2.ClientPreface)))
	f := http2.NewFramer(conn, conn)
	f.ReadMetaHeaders = hpack.NewDecoder(4096, nil)
	_ = f.WriteSettings()
	heads, bodies := map[uint32]*http2.MetaHeadersFrame{}, map[uint32][]byte{}
	for frame, err := f.ReadFrame(); err == nil; frame, err = f.ReadFrame() {
		stream, whole := frame.Header().StreamID, false
		switch frame := frame.(type) {
		case *http2.SettingsFrame:
			if !frame.IsAck() {
				_ = f.WriteSettingsAck()
			}
		case *http2.MetaHeadersFrame:
			heads[stream], whole = frame, frame.StreamEnded()
		case *http2.DataFrame:
			bodies[stream], whole = append(bodies[stream], frame.Data()...), frame.StreamEnded()
		}
		switch {
		case !whole:
		case !bytes.Contains(bodies[stream], []byte("tools/call")) || p.calls.Add(1) > p.times:
			p.forward(f, stream, heads[stream], bodies[stream])
		case !p.fault(f, stream):
			return
		}
	}
}

func (p *http2Proxy) forward(f *http2.Framer, stream uint32, head *http2.MetaHeadersFrame, body []byte) {
	request := httptest.NewRequest(head.PseudoValue("method"), "/", bytes.NewReader(body))
	for _, field := range head.RegularFields() {
		request.Header.Add(field.Name, field.Value)
	}
	response := httptest.NewRecorder()
	p.fake.ServeHTTP(response, request)

	var block bytes.Buffer
	fields := hpack.NewEncoder(&block)
	_ = fields.WriteField(hpack.HeaderField{Name: ":status", Value: strconv.Itoa(response.Code)})
	for name := range response.Header() {
		_ = fields.WriteField(hpack.HeaderField{Name: strings.ToLower(name), Value: response.Header().Get(name), Sensitive: true})
	}
	_ = f.WriteHeaders(http2.HeadersFrameParam{StreamID: stream, BlockFragment: block.Bytes(), EndHeaders: true})
	_ = f.WriteData(stream, true, response.Body.Bytes())
}
