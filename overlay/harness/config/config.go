// Package config reads and edits the settings files of harnesses. Their schemas belong to the harnesses, so an
// edit preserves every key that it does not set. The adapters and supervisor/harnesssync use it.
package config

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/pelletier/go-toml/v2"
	"github.com/tailscale/hujson"
	"go.yaml.in/yaml/v3"
	"golang.org/x/sys/unix"
)

// MaxBytes bounds one settings or login file.
const MaxBytes = 64 << 20

// Table is an object of JSON, TOML or YAML.
type Table = map[string]any

// Read returns the content of a regular file. It does not wait on a pipe.
func Read(path string) ([]byte, error) {
	file, err := os.OpenFile(path, os.O_RDONLY|unix.O_NONBLOCK|unix.O_NOCTTY, 0)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return ReadOpen(file)
}

// ReadOpen is Read for an open file.
func ReadOpen(file *os.File) ([]byte, error) {
	info, err := file.Stat()
	if err != nil || !info.Mode().IsRegular() || info.Size() > MaxBytes {
		return nil, fmt.Errorf("%s is not a regular file of at most %d MiB", file.Name(), MaxBytes>>20)
	}
	content := bytes.NewBuffer(make([]byte, 0, info.Size()+bytes.MinRead)) // .claude.json grows to megabytes
	_, err = content.ReadFrom(io.LimitReader(file, MaxBytes))
	return content.Bytes(), err
}

type format int

const (
	formatJSON format = iota // with comments and trailing commas
	formatTOML
	formatYAML
)

func formatOf(name string) format {
	switch filepath.Ext(name) {
	case ".toml":
		return formatTOML
	case ".yml", ".yaml":
		return formatYAML
	}
	return formatJSON
}

func withoutBOM(data []byte) []byte { return bytes.TrimPrefix(data, []byte("\uFEFF")) }

// Parse reads a file in the format that its name suggests. An empty file is an empty table.
func Parse(name string, data []byte) (Table, error) {
	var table Table
	var err error
	switch data = withoutBOM(data); {
	case len(bytes.TrimSpace(data)) == 0:
	case formatOf(name) == formatTOML:
		err = toml.Unmarshal(data, &table)
	case formatOf(name) == formatYAML:
		err = yaml.Unmarshal(data, &table)
	default:
		table, err = parseJSON(data)
	}
	if err != nil {
		return Table{}, fmt.Errorf("%s: %w", name, err)
	}
	if table == nil {
		table = Table{}
	}
	return table, nil
}

func parseJSON(data []byte) (Table, error) {
	if table, err := parseStrictJSON(data); err == nil {
		return table, nil
	} else if bytes.Count(data, []byte("["))+bytes.Count(data, []byte("{")) > maxBrackets {
		return nil, errNotJSON
	}
	data, err := hujson.Standardize(append(bytes.Clone(data), '\n'))
	if err != nil {
		return nil, err
	}
	return parseStrictJSON(data)
}

func parseStrictJSON(data []byte) (table Table, err error) {
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	if err = decoder.Decode(&table); err == nil && len(bytes.TrimLeft(data[decoder.InputOffset():], " \t\r\n")) > 0 {
		err = errNotJSON
	}
	return table, err
}

// maxBrackets keeps broken JSON from overflowing the stack of hujson, which does not limit nesting.
const maxBrackets = 20_000

var errNotJSON = errors.New("not valid JSON")

// Format writes a table as TOML or JSON, which is YAML too.
func Format(name string, table Table) ([]byte, error) {
	if formatOf(name) == formatTOML {
		var text bytes.Buffer
		err := toml.NewEncoder(&text).SetMarshalJSONNumbers(true).Encode(table)
		return text.Bytes(), err
	}
	return json.MarshalIndent(table, "", "  ")
}

// Get returns the value that the keys lead to, or the zero T if there is none of that type.
func Get[T any](table Table, keys ...string) T {
	var value any = table
	for _, key := range keys {
		inner, _ := value.(Table)
		value = inner[key]
	}
	typed, _ := value.(T)
	return typed
}

// Strings is Get for one string or a list of them.
func Strings(table Table, keys ...string) []string {
	var all []string
	for _, value := range append(Get[[]any](table, keys...), Get[any](table, keys...)) {
		if text, ok := value.(string); ok {
			all = append(all, text)
		}
	}
	return all
}

// List makes a list that Merge joins with one from a file.
func List[T any](items ...T) []any {
	list := make([]any, len(items))
	for i, item := range items {
		list[i] = item
	}
	return list
}

// Set puts a value where the keys lead, and makes the tables on the way.
func Set(table Table, value any, keys ...string) {
	for _, key := range keys[:len(keys)-1] {
		inner, ok := table[key].(Table)
		if !ok {
			inner = Table{}
			table[key] = inner
		}
		table = inner
	}
	table[keys[len(keys)-1]] = value
}

// Merge lays over on top of base, and returns base. Tables are merged and lists joined.
func Merge(base, over Table) Table {
	for key, value := range over {
		switch value := value.(type) {
		case Table:
			inner, ok := base[key].(Table)
			if !ok {
				inner = Table{}
			}
			base[key] = Merge(inner, value)
		case []any:
			base[key] = append(List(Get[[]any](base, key)...), value...)
		default:
			base[key] = value
		}
	}
	return base
}
