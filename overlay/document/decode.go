package document

import (
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"sync"

	"ack-run/policy"
)

// Choice is a string type with a closed list of values, which match in any letter case.
type Choice interface{ Choices() []string }

// Shorthand is a struct type that may be written as the bare value of one of its keys.
type Shorthand interface{ ShorthandKey() string }

// Splitter is a list of strings that may be written as one string.
type Splitter interface{ Split(text string) []string }

// Several is a list that may be written as its only element.
type Several interface{ OneOrMore() }

// Unread accepts a value of any shape without decoding it. It is true unless the value is empty or false.
type Unread bool

// Decode fills a T by its json tags. Null stands for a missing key at the top level of a YAML file,
// where an empty section is usual, and is a wrong type elsewhere.
func Decode[T any](d *Document) (T, error) {
	var into T
	err := d.decode(d.root, reflect.ValueOf(&into).Elem(), "")
	return into, err
}

func (d *Document) decode(n *node, into reflect.Value, path string) error {
	if into.Type() == reflect.TypeFor[Unread]() {
		into.SetBool(len(n.children) > 0 || n.kind != kindNull && n.text != "" && n.text != "false")
		return nil
	}
	if into.Type() == reflect.TypeFor[Raw]() {
		into.SetBytes(n.asJSON())
		return nil
	}
	switch into.Kind() {
	case reflect.Pointer:
		into.Set(reflect.New(into.Type().Elem()))
		return d.decode(n, into.Elem(), path)
	case reflect.Struct:
		return d.decodeStruct(n, into, path)
	case reflect.Map:
		return d.decodeMap(n, into, path)
	case reflect.Slice:
		return d.decodeList(n, into, path)
	case reflect.String:
		return d.decodeString(n, into, path)
	case reflect.Bool:
		return d.decodeBool(n, into, path)
	default:
		return d.decodeInteger(n, into, path)
	}
}

func (d *Document) decodeStruct(n *node, into reflect.Value, path string) error {
	if short, ok := reflect.TypeAssert[Shorthand](into); ok && n.kind == kindString {
		value := *n
		value.key = short.ShorthandKey()
		n = &node{kind: kindObject, children: []*node{&value}}
	}
	fields := Fields(into.Type())
	if n.kind != kindObject {
		return d.wrongType(n, path, kindObject, listKeys(fields))
	}
	for _, child := range n.children {
		at := slices.IndexFunc(fields, func(f Field) bool { return f.Key == child.key })
		if at < 0 {
			return d.errorf(child.keyLine, suggestKey(child.key, fields), "unknown key %.80q in %s", child.key, describe(path))
		}
		if path == "" && child.bare && child.kind == kindNull {
			continue
		}
		if err := d.decode(child, into.FieldByIndex(fields[at].Index), join(path, child.key)); err != nil {
			return err
		}
	}
	return nil
}

func (d *Document) decodeMap(n *node, into reflect.Value, path string) error {
	if n.kind != kindObject {
		return d.wrongType(n, path, kindObject, `write it as {"name": ...}`)
	}
	into.Set(reflect.MakeMap(into.Type()))
	for _, child := range n.children {
		value := reflect.New(into.Type().Elem()).Elem()
		if err := d.decode(child, value, join(path, child.key)); err != nil {
			return err
		}
		into.SetMapIndex(reflect.ValueOf(child.key), value)
	}
	return nil
}

func (d *Document) decodeList(n *node, into reflect.Value, path string) error {
	if splitter, ok := reflect.TypeAssert[Splitter](into); ok && n.kind == kindString {
		into.Set(reflect.ValueOf(splitter.Split(n.text)))
		return nil
	}
	if _, ok := reflect.TypeAssert[Several](into); ok && n.kind != kindList {
		only := *n
		only.key, n.kind, n.children = "0", kindList, []*node{&only}
	}
	if n.kind == kindString && d.decode(n, reflect.New(into.Type().Elem()).Elem(), path) == nil {
		return d.wrongType(n, path, kindList, fmt.Sprintf("write [%.80q]", n.text))
	} else if n.kind != kindList {
		return d.wrongType(n, path, kindList, "put the entries between [ and ]")
	}
	into.Set(reflect.MakeSlice(into.Type(), len(n.children), len(n.children)))
	for index, child := range n.children {
		if err := d.decode(child, into.Index(index), path+"["+child.key+"]"); err != nil {
			return err
		}
	}
	return nil
}

func (d *Document) decodeString(n *node, into reflect.Value, path string) error {
	if n.kind != kindString && (!n.bare || n.kind == kindNull) {
		return d.wrongType(n, path, kindString, "put the value in double quotes")
	}
	if strings.ContainsRune(n.text, 0) {
		return d.errorf(n.line, "", "%s holds a NUL character", path)
	}
	choice, closed := reflect.TypeAssert[Choice](into)
	if !closed {
		into.SetString(n.text)
		return nil
	}
	for _, name := range choice.Choices() {
		if strings.EqualFold(name, n.text) {
			into.SetString(name)
			return nil
		}
	}
	return d.errorf(n.line, policy.SuggestOrList(n.text, choice.Choices()), "%s cannot be %.80q", path, n.text)
}

func (d *Document) decodeBool(n *node, into reflect.Value, path string) error {
	if n.kind == kindBool || n.bare {
		switch strings.ToLower(n.text) {
		case "true", "yes", "on":
			into.SetBool(true)
			return nil
		case "false", "no", "off":
			return nil
		}
	}
	return d.wrongType(n, path, kindBool, "write true or false, with no quotes")
}

func (d *Document) decodeInteger(n *node, into reflect.Value, path string) error {
	if n.kind != kindNumber {
		return d.wrongType(n, path, kindNumber, "write digits, with no quotes")
	}
	most := Maximum(into.Type())
	number, err := strconv.ParseUint(n.text, 10, 64)
	if err != nil || number > most {
		return d.errorf(n.line, "", "%s must be a whole number from 0 to %d, not %.80s", path, most, n.text)
	}
	into.Set(reflect.ValueOf(number).Convert(into.Type()))
	return nil
}

// Maximum is the largest number that Decode puts in an integer type.
func Maximum(integer reflect.Type) uint64 {
	return 1<<min(integer.Bits(), 31) - 1
}

func (d *Document) wrongType(n *node, path string, want kind, fix string) error {
	if n.kind == kindNull {
		fix = "give it a value, or remove it"
	}
	return d.errorf(n.line, fix, "%s must be %s, not %s", describe(path), want, n.kind)
}

func describe(path string) string {
	if path == "" {
		return "the top level"
	}
	return path
}

func join(path, key string) string {
	if path == "" {
		return key
	}
	return path + "." + key
}

// Field is a struct field under its key.
type Field struct {
	Key string
	reflect.StructField
}

// knownFields has the result of Fields for each type, since reflection is slow and a file has many values of one type.
var knownFields sync.Map

// Fields lists the keys that Decode accepts for a struct type, those of embedded structs included.
// The result is shared, and must not be changed.
func Fields(structure reflect.Type) []Field {
	if known, _ := knownFields.Load(structure); known != nil {
		fields, _ := known.([]Field)
		return fields
	}
	var fields []Field
	for _, field := range reflect.VisibleFields(structure) {
		if key, _, _ := strings.Cut(field.Tag.Get("json"), ","); key != "" && key != "-" {
			fields = append(fields, Field{key, field})
		}
	}
	knownFields.Store(structure, fields)
	return fields
}
