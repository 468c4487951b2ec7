package rawjson

import (
	"bytes"
	"encoding/json"
	"reflect"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"
)

// walk decodes with a Cursor what encoding/json decodes into an any.
func walk(c *Cursor) any {
	switch c.Peek() {
	case '{':
		object := map[string]any{}
		for name := range c.Members() {
			object[string(name)] = walk(c)
		}
		return object
	case '[':
		array := []any{}
		for range c.Elements() {
			array = append(array, walk(c))
		}
		return array
	case '"':
		text, _ := c.Text()
		return text
	}
	raw := string(c.Raw())
	if literal, ok := map[string]any{"true": true, "false": false, "null": nil}[raw]; ok {
		return literal
	}
	return json.Number(raw)
}

func FuzzCursorAgreesWithEncodingJSON(f *testing.F) {
	for _, seed := range []string{
		`{"a":[1,2.5e3,{"b":null}],"c":"x\"y\\","d":true}`, ` [ ] `, `{"\u0061":"\ud83d\ude00\ud800\u00e9\/\n"}`,
		`{"id":18446744073709551615}`, `{"a":`, `{"a" 1}`, `[1,]`, `"\`, `"\u12"`, "\"\xff\"", `{"a":NaN}`, `}`, "[\x00]",
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		walker, skipper := New(data), New(data)
		got, raw := walk(walker), skipper.Raw()
		if text, _ := Text(data); !utf8.ValidString(text) {
			t.Fatalf("Text gave invalid UTF-8: %q", text)
		}
		if !json.Valid(data) || !utf8.Valid(data) {
			return
		}
		decoder := json.NewDecoder(bytes.NewReader(data))
		decoder.UseNumber()
		var want any
		if err := decoder.Decode(&want); err != nil {
			t.Fatal(err)
		}
		if !walker.AtEnd() || !reflect.DeepEqual(got, want) {
			t.Errorf("walked to %#v, want %#v", got, want)
		}
		if !skipper.AtEnd() || !bytes.Equal(raw, bytes.TrimSpace(data)) {
			t.Errorf("Raw gave %q", raw)
		}
	})
}

func TestBrokenOutlinesAreNoticed(t *testing.T) {
	for _, text := range []string{``, `{"a":1`, `{"a" 1}`, `{a:1}`, `{"a":1,}`, `{"a":"b}`, `{"a":1} x`, `{"a":[1}`, `{"a":}`} {
		c := New([]byte(text))
		for range c.Members() {
			c.Raw()
		}
		if c.AtEnd() {
			t.Errorf("%q passed", text)
		}
	}
}

func TestFieldSkipsWhatItDoesNotWant(t *testing.T) {
	if got := Field([]byte(`{"x":{"id":1,"s":"}\""},"id" : 9007199254740993}`), "id"); string(got) != "9007199254740993" {
		t.Errorf("got %s", got)
	}
}

func TestDepthIgnoresBracketsInStrings(t *testing.T) {
	if got := Depth([]byte(`{"a":[["` + strings.Repeat("[", 9) + `"]],"b":[]}`)); got != 3 {
		t.Errorf("got %d, want 3", got)
	}
}

// BenchmarkText shows why Text does its own unescaping.
func BenchmarkText(b *testing.B) {
	line := strings.Repeat("word ", 15) + "\"quoted\"\n"
	text := strings.Repeat(line, 1<<20/len(line))
	raw := AppendQuoted(nil, text)
	b.Run("rawjson", func(b *testing.B) {
		for b.Loop() {
			if got, _ := Text(raw); len(got) != len(text) {
				b.Fatal("wrong length")
			}
		}
	})
	b.Run("jsontext", func(b *testing.B) {
		for b.Loop() {
			if got, _ := jsontext.AppendUnquote(nil, raw); len(got) != len(text) {
				b.Fatal("wrong length")
			}
		}
	})
}
