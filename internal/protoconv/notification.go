package protoconv

import (
	pb "github.com/toolpool/toolpool/gen/toolpool/v1"
	"github.com/toolpool/toolpool/internal/clip"
	"github.com/toolpool/toolpool/internal/rawjson"
	"github.com/toolpool/toolpool/pool"
)

// maxNoticeText leaves room in 64 KiB for the rest of a progress or log message.
const maxNoticeText = 63 << 10

// Notification converts a call's progress or log message.
func Notification(notification pool.Notification) *pb.StreamToolResponse {
	if notification.Method == "notifications/progress" {
		return &pb.StreamToolResponse{Kind: &pb.StreamToolResponse_Progress{Progress: decodeProgress(notification.Params)}}
	}
	return &pb.StreamToolResponse{Kind: &pb.StreamToolResponse_Log{Log: decodeLog(notification.Params)}}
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
			progress.Message = clip.Middle(d.text(d.Raw()), maxNoticeText)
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
			log.Level = clip.Name(d.text(d.Raw()))
		case "logger":
			log.Logger = clip.Name(d.text(d.Raw()))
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
		text = ValidUTF8(string(raw))
	}
	// Escapes make the text longer by an amount that is not known ahead.
	for limit := maxNoticeText - len(`""`); len(data) > maxNoticeText; limit -= limit / 4 {
		data = string(rawjson.AppendQuoted(nil, clip.Middle(text, limit)))
	}
	return data
}
