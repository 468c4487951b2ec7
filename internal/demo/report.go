package demo

import (
	"bytes"
	"context"
	"encoding/base64"
	"fmt"
	"image"
	"image/color"
	"image/draw"
	"image/png"

	"github.com/mark3labs/mcp-go/mcp"
)

const defaultReportSeconds = 60

// sales are the made-up figures of the report, one for each month.
var sales = []int{31, 38, 35, 47, 52, 49, 61, 66, 58, 74, 83, 92}

func writeReport(ctx context.Context, request mcp.CallToolRequest) (*mcp.CallToolResult, error) {
	seconds, refused := secondsOf(request, "seconds", defaultReportSeconds, maxSeconds)
	if refused != nil {
		return refused, nil
	}
	if err := work(ctx, request, seconds, len(sales), "Month"); err != nil {
		return nil, err
	}
	var chart bytes.Buffer
	if err := png.Encode(&chart, drawSales()); err != nil {
		return nil, err
	}
	text := fmt.Sprintf("Sales rose from %d in January to %d in December.", sales[0], sales[len(sales)-1])
	return mcp.NewToolResultImage(text, base64.StdEncoding.EncodeToString(chart.Bytes()), "image/png"), nil
}

func drawSales() image.Image {
	const bar, gap, height = 24, 8, 200
	chart := image.NewNRGBA(image.Rect(0, 0, len(sales)*(bar+gap)+gap, height))
	blue := image.NewUniform(color.NRGBA{R: 0x3b, G: 0x82, B: 0xf6, A: 0xff})
	for month, sold := range sales {
		left := gap + month*(bar+gap)
		draw.Draw(chart, image.Rect(left, height-2*sold, left+bar, height), blue, image.Point{}, draw.Src)
	}
	return chart
}
