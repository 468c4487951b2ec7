package textfile

import (
	"strings"
	"testing"
)

func TestDecode(t *testing.T) {
	for data, want := range map[string]string{
		"":                                 "",
		"é\r\n":                            "é\r\n",
		"\xef\xbb\xbfé":                    "é",
		"a\ufffd":                          "a\ufffd",
		"\xef\xbb\xbfa\ufffd":              "a\ufffd",
		"\xff\xfe":                         "",
		"\xff\xfe\xe9\x00\x3d\xd8\x00\xde": "é😀",
		"\xfe\xff\x00\xe9\xd8\x3d\xde\x00": "é😀",
		"\xff\xfea\x00\xfd\xff":            "a\ufffd",
		"\xfe\xff\x00a\xff\xfd":            "a\ufffd",
	} {
		if got, err := Decode([]byte(data)); err != nil || string(got) != want {
			t.Errorf("%q gave %q and %v, want %q", data, got, err, want)
		}
	}
}

func TestDecodeRefusesWhatIsNotText(t *testing.T) {
	for name, test := range map[string]struct{ data, want string }{
		"Latin-1":                   {"a\ncaf\xe9", "line 2 is not UTF-8"},
		"Latin-1 after a mark":      {"\xef\xbb\xbfcaf\xe9", "line 1 is not UTF-8"},
		"UTF-16LE with no mark":     {"a\x00b\x00", "zero byte"},
		"UTF-16BE with no mark":     {"\x00a\x00b", "zero byte"},
		"UTF-32LE":                  {"\xff\xfe\x00\x00a\x00\x00\x00", "zero byte"},
		"UTF-32BE":                  {"\x00\x00\xfe\xff\x00\x00\x00a", "zero byte"},
		"half a code unit":          {"\xff\xfea\x00b", "damaged"},
		"half a surrogate pair":     {"\xff\xfe\x3d\xd8a\x00", "damaged"},
		"damage beside real U+FFFD": {"\xfe\xff\xff\xfd\xde\x00", "damaged"},
	} {
		if got, err := Decode([]byte(test.data)); err == nil || !strings.Contains(err.Error(), test.want) {
			t.Errorf("%s gave %q and %v, want %s", name, got, err, test.want)
		}
	}
}
