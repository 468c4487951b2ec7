package cli

import (
	"fmt"
	"io"
	"strings"
	"unicode"
)

// asBlock makes text safe for a terminal, and keeps its lines and tabs. Whatever
// could move the cursor, change the screen or reorder what is shown is spelled
// out, in a form that is also valid inside a JSON string.
func asBlock(text string) string {
	var out strings.Builder
	for _, r := range strings.ReplaceAll(text, "\r\n", "\n") {
		if r != '\n' && r != '\t' && unicode.In(r, unicode.Cc, unicode.Bidi_Control, unicode.Zl, unicode.Zp) {
			fmt.Fprintf(&out, `\u%04x`, r)
		} else {
			out.WriteRune(r)
		}
	}
	return out.String()
}

// asLine escapes text as asBlock does and joins its lines, so that it cannot imitate
// another row of output.
func asLine(text string) string {
	return strings.Join(strings.Fields(asBlock(text)), " ")
}

// clip cuts text to at most width characters.
func clip(text string, width int) string {
	if runes := []rune(text); len(runes) > width {
		return string(runes[:max(width-3, 0)]) + "..."
	}
	return text
}

// escapingWriter applies asBlock to each write. JSON needs it too, as encoders
// leave the control characters above U+007E as they are.
type escapingWriter struct{ to io.Writer }

func (w escapingWriter) Write(p []byte) (int, error) {
	if _, err := io.WriteString(w.to, asBlock(string(p))); err != nil {
		return 0, err
	}
	return len(p), nil
}
