package document

import (
	"errors"
	"fmt"
	"reflect"
	"strings"
	"testing"
)

type colour string

func (colour) Choices() []string { return []string{"red", "green"} }

type item struct {
	Path string `json:"path"`
}

func (item) ShorthandKey() string { return "path" }

type sample struct {
	Name   string            `json:"name"`
	On     *bool             `json:"on"`
	Ports  []uint16          `json:"ports"`
	Colour colour            `json:"colour"`
	Items  []item            `json:"items"`
	Env    map[string]string `json:"env"`
	Extra  Unread            `json:"extra"`
	Policy *struct {
		Allow []string `json:"allow"`
	} `json:"policy"`
}

type parser func(file, text string) (*Document, error)

func read(parse parser, text string) (sample, error) {
	doc, err := parse("f", text)
	if err != nil {
		return sample{}, err
	}
	return Decode[sample](doc)
}

func TestBothFormatsGiveTheSameValue(t *testing.T) {
	fromJSON, err := read(ParseJSON, `// heading
		{"name": "a\u00e9", /* why */ "on": true, "ports": [80, 443,], "colour": "RED",
		 "items": ["x", {"path": "y"}], "env": {"N": "1"}, "extra": [{}], "policy": {"allow": []},} // end`)
	if err != nil {
		t.Fatal(err)
	}
	fromYAML, err := read(ParseYAML, "---\nname: aé # why\non: yes\nports: [80, 443]\ncolour: Red\n"+
		"items:\n- x\n- &y {path: y}\nenv: {<<: {N: 0}, N: 1}\nextra: {any: thing}\npolicy:\n  allow: []\n---\n")
	if err != nil {
		t.Fatal(err)
	}
	if !reflect.DeepEqual(fromJSON, fromYAML) {
		t.Errorf("JSON gives %+v, YAML %+v", fromJSON, fromYAML)
	}
	got := fmt.Sprintln(fromJSON.Name, *fromJSON.On, fromJSON.Ports, fromJSON.Colour, fromJSON.Items, fromJSON.Env, fromJSON.Extra)
	if want := "aé true [80 443] red [{x} {y}] map[N:1] true\n"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
	if fromJSON.Policy.Allow == nil {
		t.Error("an empty list, which allows nothing, became a missing one")
	}
}

func TestMistakesHaveALineAndAFix(t *testing.T) {
	bomb := "extra:\n- &a0 [x, x, x, x, x, x, x, x, x]\n"
	for level := range 9 {
		bomb += fmt.Sprintf("- &a%d [%s]\n", level+1, strings.Repeat(fmt.Sprintf("*a%d, ", level), 9))
	}
	for _, test := range []struct {
		parse              parser
		text, message, fix string
	}{
		{ParseJSON, "{\n\"polcy\": {}}", `f:2: unknown key "polcy" in the top level`, `did you mean "policy"?`},
		{ParseJSON, "{\"Policy\": {}}", `f:1: unknown key "Policy"`, `did you mean "policy"?`},
		{ParseJSON, "{\"allow\": []}", `f:1: unknown key "allow"`, `move it inside "policy"`},
		{ParseJSON, "{\"policy\": {\n\n\"zzzzz\": 1}}", `f:3: unknown key "zzzzz" in policy`, "choose from allow"},
		{ParseJSON, "{\"policy\":\n{\"allow\": \"x\"}}", "f:2: policy.allow must be a list, not a string", `write ["x"]`},
		{ParseJSON, `{"policy": {"allow": null}}`, "policy.allow must be a list, not null", "give it a value"},
		{ParseJSON, `{"policy": null}`, "policy must be an object, not null", "give it a value"},
		{ParseJSON, "{\"name\": \"a\",\n\"n\\u0061me\": \"b\"}", `f:2: key "name" is already given at line 1`, "join"},
		{ParseJSON, `{"env": {"N": 1}}`, "env.N must be a string, not a number", "quotes"},
		{ParseJSON, `{"on": "true"}`, "on must be true or false", "no quotes"},
		{ParseJSON, `{"ports": [1, 65536]}`, "ports[1] must be a whole number from 0 to 65535", ""},
		{ParseJSON, `{"ports": "80"}`, "ports must be a list, not a string", "put the entries between"}, // ["80"] would be wrong too
		{ParseJSON, `{"ports": [-1]}`, "whole number", ""},
		{ParseJSON, `{"colour": "gren"}`, `colour cannot be "gren"`, `"green"`},
		{ParseJSON, `{"name": "a\u0000"}`, "NUL", ""},
		{ParseJSON, `[]`, "the top level must be an object", "its keys are"},
		{ParseJSON, " \n", "f:1: the file is empty", "{}"},
		{ParseJSON, "{\"name\": \"a\"\n\"on\": true}", "f:2: broken JSON", "missing comma"},
		{ParseJSON, "{\n“name”: 1}", "f:2: broken JSON", "plain double quotes"},
		{ParseJSON, "{\n# note\n}", "f:2: broken JSON", "//"},
		{ParseJSON, "{\n\"name\": \"a\"\n", "f:2: broken JSON", "close every"},
		{ParseJSON, "```json\n{}\n```", "f:1: broken JSON", "remove the ```"},
		{ParseYAML, "name: a\non:\u00a0true\nenv: {}", "broken YAML", "no-break spaces"},
		{ParseJSON, `{} {}`, "broken JSON", ""},
		{ParseJSON, `{"extra":` + strings.Repeat("[", 40) + strings.Repeat("]", 40) + "}", "nested more than 32", ""},
		{ParseJSON, strings.Repeat("[", 1<<20), "brackets", ""},
		{ParseYAML, "name: a\nitmes: []", `f:2: unknown key "itmes"`, `"items"`},
		{ParseYAML, "name: a\nname: b", "f:2: key \"name\" is already given", ""},
		{ParseYAML, "policy:\n  allow:\n", "policy.allow must be a list, not null", ""},
		{ParseYAML, "policy:\n  allow:\n  - !x.txt\n", "f:3: \"!x.txt\" is read as a YAML tag", "quotes"},
		{ParseYAML, "env: {é: a, N: ! grep x}", "f:1: \"!\" is read as a YAML tag", "quotes"},
		{ParseYAML, "name: a\nenv:\n\tN: 1", "f:3: broken YAML", "spaces"},
		{ParseYAML, "name: a\n---\nname: b", "a second document", "---"},
		{ParseYAML, "extra: &a [*a]", "nested more than", ""},
		{ParseYAML, bomb, "more than 20000 values", ""},
	} {
		_, err := read(test.parse, test.text)
		placed, ok := errors.AsType[*Error](err)
		if !ok || !strings.Contains(err.Error(), test.message) || !strings.Contains(placed.Fix, test.fix) {
			t.Errorf("%.60q gives %#v (%v), want %q and the fix %q", test.text, placed, err, test.message, test.fix)
		}
	}
}

func TestCheckIsPlacedAtTheValueThatFailsIt(t *testing.T) {
	doc, err := ParseJSON("f", "{\"name\": \"bad\",\n\"items\": [\n\"good\",\n\"bad\",\n\"good\"],\n\"on\": true}")
	if err != nil {
		t.Fatal(err)
	}
	_, err = DecodeChecked(doc, func(s sample) error {
		for _, item := range s.Items {
			if item.Path == "bad" {
				return errors.New("a bad item")
			}
		}
		return nil
	})
	if err == nil || err.Error() != "f:4: a bad item" {
		t.Errorf("got %v", err)
	}
}

func TestFrontMatter(t *testing.T) {
	for text, want := range map[string]string{
		"body\n---\nname: x\n---\n":  "|body\n---\nname: x\n---\n|<nil>",
		"---\nname: x\n--- \nbody\n": "x|body\n|<nil>",
		"---\n---\nbody":             "|body|<nil>",
		"---\nname: x\nbody":         "||f:1: the front matter is not closed",
		"---\n\nnaem: x\n---\n":      `||f:3: unknown key "naem" in the top level`,
	} {
		head, body, err := FrontMatter[sample]("f", text)
		if got := fmt.Sprintf("%s|%s|%v", head.Name, body, err); got != want {
			t.Errorf("%q gives %q, want %q", text, got, want)
		}
	}
}

// Whatever the bytes, the result is a value or an error at a line that the file has.
func FuzzParse(f *testing.F) {
	f.Add(`{"name": "a", "ports": [1,], "items": ["x", {"path": "y"}], "policy": {"allow": []}} // c`)
	f.Add("name: a\nenv: &e {N: 1}\nextra: {<<: *e}\nitems:\n- x\n")
	f.Fuzz(func(t *testing.T, text string) {
		for _, parse := range []parser{ParseJSON, ParseYAML} {
			if _, err := read(parse, text); err != nil {
				if placed, ok := errors.AsType[*Error](err); !ok || placed.Line < 1 || placed.Line > len(text)+1 {
					t.Errorf("an error with no place: %v", err)
				}
			}
		}
	})
}
