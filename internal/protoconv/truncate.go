package protoconv

import (
	"fmt"
	"strings"

	"google.golang.org/protobuf/proto"

	pb "github.com/toolpool/toolpool/gen/toolpool/v1"
	"github.com/toolpool/toolpool/internal/clip"
	"github.com/toolpool/toolpool/pool"
)

const (
	// minResultBytes holds a response that is all call info and notice.
	minResultBytes = 256
	// noticeBytes holds the longest notice.
	noticeBytes = 180
	// framingBytes holds the tag and length of a field.
	framingBytes = 6
)

// truncate fills resp, which would take size bytes in full, up to limit. Blocks
// go in by their order, and one that does not fit is cut if it is text and left
// out if not.
func truncate(resp *pb.CallToolResponse, blocks *blockList, info *pool.CallInfo, size, limit int) {
	structured, meta := resp.GetStructuredContentJson(), resp.GetMetaJson()
	resp.StructuredContentJson, resp.MetaJson = "", ""
	resp.Truncation = &pb.Truncation{OriginalBytes: uint64(max(size, 0))}
	addRemarks(resp.GetInfo(), info, (limit-minResultBytes)/4)
	room := limit - proto.Size(resp) - noticeBytes

	keepJSON := func(field *string, value string, share int) {
		if size := len(value) + framingBytes; *field != value && size <= share {
			*field = value
			room -= size
		}
	}
	// Small JSON goes in first. Large JSON mostly repeats the text, and gets what is left.
	keepJSON(&resp.StructuredContentJson, structured, room/4)
	keepJSON(&resp.MetaJson, meta, room/4)
	var wasCut bool
	resp.Content, room, wasCut = fitBlocks(blocks.kept, room)
	keepJSON(&resp.StructuredContentJson, structured, room)
	keepJSON(&resp.MetaJson, meta, room)

	var lost []string
	if wasCut {
		lost = append(lost, "the rest of the text")
	}
	if dropped := blocks.count - len(resp.GetContent()); dropped > 0 {
		lost = append(lost, fmt.Sprintf("%d of %d blocks", dropped, blocks.count))
	}
	if resp.GetStructuredContentJson() != structured {
		lost = append(lost, "structured content")
	}
	if resp.GetMetaJson() != meta {
		lost = append(lost, "_meta")
	}
	notice := fmt.Sprintf("[Result cut from %d bytes to fit %d. Left out: %s.]", size, limit, strings.Join(lost, ", "))
	resp.Content = append(resp.Content, &pb.Content{Kind: &pb.Content_Text{Text: notice}})
}

// fitBlocks ends at the first text that it cuts.
func fitBlocks(blocks []*pb.Content, room int) (kept []*pb.Content, left int, wasCut bool) {
	for _, block := range blocks {
		size := fieldSize(block)
		if size <= room {
			kept = append(kept, block)
			room -= size
		} else if text := textOf(block); text != nil && len(*text) > size-room {
			*text = clip.End(*text, len(*text)-(size-room))
			return append(kept, block), 0, true
		}
	}
	return kept, room, false
}

// textOf returns the part of a block that can be cut, or nil.
func textOf(block *pb.Content) *string {
	if kind, ok := block.GetKind().(*pb.Content_Text); ok {
		return &kind.Text
	}
	if kind, ok := block.GetResource().GetKind().(*pb.EmbeddedResource_Text); ok {
		return &kind.Text
	}
	return nil
}
