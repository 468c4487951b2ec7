package server

import (
	"sync/atomic"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"

	pb "github.com/toolpool/toolpool/gen/toolpool/v1"
	"github.com/toolpool/toolpool/internal/rawjson"
	"github.com/toolpool/toolpool/pool"
)

const (
	// maxNoticeText leaves room in 64 KiB for the rest of a progress or log message.
	maxNoticeText = 63 << 10
	// A reader that is further behind than either of these loses progress and logs.
	maxBacklogMessages = 1024
	maxBacklogBytes    = 1 << 20
)

func (s toolService) StreamTool(req *pb.StreamToolRequest, stream grpc.ServerStreamingServer[pb.StreamToolResponse]) error {
	// The interceptors ran when the stream opened, which may be reloads ago.
	ctx, err := s.authorize(stream.Context())
	if err != nil {
		return err
	}
	result, err := func() (*pb.CallToolResponse, error) {
		r := startRelay(stream)
		defer r.finish()
		return s.call(ctx, req.GetCall(), r.offer)
	}()
	if err != nil {
		return err
	}
	return stream.Send(&pb.StreamToolResponse{Kind: &pb.StreamToolResponse_Result{Result: result}})
}

// relay carries a call's progress and logs from a session's reader, which must
// never wait, to a stream, which may.
type relay struct {
	// backlog is ended by a nil. Closing it would race with a late offer.
	backlog chan *pb.StreamToolResponse
	bytes   atomic.Int64
	done    chan struct{}
}

func startRelay(stream grpc.ServerStreamingServer[pb.StreamToolResponse]) *relay {
	r := &relay{backlog: make(chan *pb.StreamToolResponse, maxBacklogMessages), done: make(chan struct{})}
	go func() {
		defer close(r.done)
		for message := <-r.backlog; message != nil; message = <-r.backlog {
			r.bytes.Add(-int64(proto.Size(message)))
			_ = stream.Send(message) // A broken stream also ends the call.
		}
	}()
	return r
}

func (r *relay) offer(notification pool.Notification) {
	if r.bytes.Load() >= maxBacklogBytes {
		return
	}
	message := &pb.StreamToolResponse{}
	if notification.Method == "notifications/progress" {
		message.Kind = &pb.StreamToolResponse_Progress{Progress: decodeProgress(notification.Params)}
	} else {
		message.Kind = &pb.StreamToolResponse_Log{Log: decodeLog(notification.Params)}
	}
	size := int64(proto.Size(message))
	select {
	case r.backlog <- message:
		r.bytes.Add(size)
	default:
	}
}

// finish returns when the backlog has been sent.
func (r *relay) finish() {
	r.backlog <- nil
	<-r.done
}

func decodeProgress(params []byte) *pb.Progress {
	progress := &pb.Progress{}
	d := newDecoder(params)
	for name := range d.Members() {
		switch string(name) {
		case "progress":
			if n := d.number(d.Raw()); n != nil {
				progress.Progress = *n
			}
		case "total":
			progress.Total = d.number(d.Raw())
		case "message":
			progress.Message = shorten(d.text(d.Raw()), maxNoticeText)
		}
	}
	return progress
}

func decodeLog(params []byte) *pb.LogMessage {
	log := &pb.LogMessage{DataJson: "null"}
	d := newDecoder(params)
	for name := range d.Members() {
		switch string(name) {
		case "level":
			log.Level = shorten(d.text(d.Raw()), maxNameBytes)
		case "logger":
			log.Logger = shorten(d.text(d.Raw()), maxNameBytes)
		case "data":
			if raw := d.Raw(); raw != nil {
				log.DataJson = logData(raw)
			}
		}
	}
	return log
}

// logData turns JSON that is too long into a string, which can be cut.
func logData(raw []byte) string {
	data := exactJSON(raw)
	if len(data) <= maxNoticeText {
		return data
	}
	text, isString := rawjson.Text(raw)
	if !isString {
		text = validUTF8(string(raw))
	}
	// Escapes make the text longer by an amount that is not known ahead.
	for limit := maxNoticeText - len(`""`); len(data) > maxNoticeText; limit -= limit / 4 {
		data = string(rawjson.AppendQuoted(nil, shorten(text, limit)))
	}
	return data
}
