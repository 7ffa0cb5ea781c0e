package source

import (
	"bytes"
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"ack-run/overlay/document"
)

// MaxTextBytes bounds a file of instructions or settings.
const MaxTextBytes = 1 << 20

// Text returns the file as UTF-8 with no byte order mark and with Unix line ends.
func (f File) Text() (string, error) {
	if len(f.Data) > MaxTextBytes {
		return "", fmt.Errorf("%s is larger than %d MiB", f.Path, MaxTextBytes>>20)
	}
	data, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), f.Data)
	if err != nil {
		return "", fmt.Errorf("%s: %w", f.Path, err)
	}
	number := 0
	for line := range bytes.Lines(data) {
		if number++; !utf8.Valid(line) || bytes.IndexByte(line, 0) >= 0 {
			return "", &document.Error{File: f.Path, Line: number, Err: errNotText, Fix: "save the file as UTF-8"}
		}
	}
	return strings.ReplaceAll(strings.ReplaceAll(string(data), "\r\n", "\n"), "\r", "\n"), nil
}

var errNotText = errors.New("this is not UTF-8 text")

// JSON parses the file.
func (f File) JSON() (*document.Document, error) { return f.parse(document.ParseJSON) }

// YAML parses the file.
func (f File) YAML() (*document.Document, error) { return f.parse(document.ParseYAML) }

func (f File) parse(parser func(file, text string) (*document.Document, error)) (*document.Document, error) {
	text, err := f.Text()
	if err != nil {
		return nil, err
	}
	return parser(f.Path, text)
}
