package connect

import (
	"io"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	"google.golang.org/protobuf/reflect/protoreflect"
)

// maxSkimmedBytes holds any name, key or token that a request may have, with every byte escaped.
const maxSkimmedBytes = 6 << 10

// countJSONValues counts the members and elements of a JSON text. An empty object or
// list counts as if it had one.
func countJSONValues(text []byte) (count int) {
	inString := false
	for i := 0; i < len(text); i++ {
		switch b := text[i]; {
		case b == '\\':
			i++
		case b == '"':
			inString = !inString
		case !inString && (b == ',' || b == '[' || b == '{'):
			count++
		}
	}
	return count
}

// skimJSON is protoconv.Skim for JSON: in constant memory, it sets only the starts of a
// request's strings.
func skimJSON(source io.Reader, into protoreflect.Message) {
	decoder := jsontext.NewDecoder(&clipper{source: source}, jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
	_ = skimObject(decoder, into)
}

func skimObject(decoder *jsontext.Decoder, into protoreflect.Message) error {
	if decoder.PeekKind() != '{' {
		return decoder.SkipValue()
	}
	_, err := decoder.ReadToken()
	for fields := into.Descriptor().Fields(); err == nil; {
		var token jsontext.Token
		if token, err = decoder.ReadToken(); err != nil || token.Kind() == '}' {
			break
		}
		field := fields.ByJSONName(token.String())
		if field == nil {
			field = fields.ByTextName(token.String())
		}
		switch {
		case field == nil || field.Cardinality() == protoreflect.Repeated:
			err = decoder.SkipValue()
		case field.Message() != nil && field.Message().ParentFile().Package() == into.Descriptor().ParentFile().Package():
			err = skimObject(decoder, into.Mutable(field).Message())
		case field.Kind() == protoreflect.StringKind && decoder.PeekKind() == '"':
			if token, err = decoder.ReadToken(); err == nil {
				into.Set(field, protoreflect.ValueOfString(token.String()))
			}
		default:
			err = decoder.SkipValue()
		}
	}
	return err
}

// clipper shortens the long tokens of a JSON text, since a decoder holds each token whole.
type clipper struct {
	source io.Reader
	// kept counts the bytes of the current token, and escape those that its escape still needs.
	kept, escape       int
	inString, dropping bool
}

func (c *clipper) Read(p []byte) (kept int, err error) {
	for kept == 0 && err == nil {
		var n int
		n, err = c.source.Read(p)
		for _, b := range p[:n] {
			if c.keeps(b) {
				p[kept] = b
				kept++
			}
		}
	}
	return kept, err
}

func (c *clipper) keeps(b byte) bool {
	const afterBackslash, hexDigits = -1, 4
	switch {
	case c.escape == afterBackslash && b == 'u':
		c.escape = hexDigits
	case c.escape != 0:
		c.escape = max(c.escape-1, 0)
	case b == '"' || !c.inString && strings.IndexByte("{}[],:", b) >= 0:
		c.inString, c.kept, c.dropping = c.inString != (b == '"'), 0, false
	case !c.inString && b <= ' ':
		return false
	default:
		if c.dropping = c.kept >= maxSkimmedBytes; b == '\\' {
			c.escape = afterBackslash
		}
	}
	c.kept++
	return !c.dropping
}
