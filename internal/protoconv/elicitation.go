package protoconv

import (
	"encoding/json"
	"strings"

	"github.com/toolpool/toolpool/internal/clip"
)

// urlElicitationRequired is the JSON-RPC code of the error whose data lists URLs that the user has to open.
const urlElicitationRequired = -32042

// elicitationData is the data of that error.
type elicitationData struct {
	Elicitations []elicitation `json:"elicitations"`
	// Omitted counts the elicitations that did not fit. It is toolpool's addition.
	Omitted int `json:"omitted,omitempty"`
}

type elicitation struct {
	Mode    string          `json:"mode,omitempty"`
	ID      json.RawMessage `json:"elicitationId,omitempty"`
	URL     string          `json:"url"`
	Message string          `json:"message"`
}

// fitElicitations returns data in at most limit bytes, and never cuts a URL. Where
// it has to, it drops unknown members and shortens the messages, and then leaves out
// the elicitations that still do not fit. Data of another shape is left out whole.
func fitElicitations(data string, limit int) string {
	const maxMessage = 100
	if len(data) <= limit {
		return data
	}
	var all elicitationData
	if json.Unmarshal([]byte(data), &all) != nil || len(all.Elicitations) == 0 {
		return ""
	}
	kept := elicitationData{Elicitations: []elicitation{}, Omitted: len(all.Elicitations)}
	for _, next := range all.Elicitations {
		next.Message = clip.Middle(next.Message, maxMessage)
		if more := (elicitationData{append(kept.Elicitations, next), kept.Omitted - 1}); len(more.encode()) <= limit {
			kept = more
		}
	}
	return kept.encode()
}

func (d elicitationData) encode() string {
	var text strings.Builder
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false) // Each & of a URL would take six bytes.
	_ = encoder.Encode(d)        // What has been decoded can be encoded.
	return strings.TrimSuffix(text.String(), "\n")
}
