package overlay

import (
	"fmt"
	"strings"
	"testing"

	"ack-run/overlay/compose"
)

func includeFile(name string) string { return `<!-- include {"file":"` + name + `"} -->` }

func TestIncludes(t *testing.T) {
	f := newFixture(t, files{
		".personas/p/AGENTS.md": "a " + includeFile("x.md") + "|<!--include\t{\"file\": \"x.md\", \"why\": 1}-->\n" +
			"<!-- other --><!-- include {\"persona\":\"base\"} -->\n{{persona}} {{ persona }}\n<!-- include x.md -->\n<!-- included below -->",
		".personas/.shared/x.md":        "x" + includeFile("deep/y.md"),
		".personas/.shared/deep/y.md":   includeFile("z.md"),
		".personas/.shared/z.md":        "z",
		"~/.personas/base/AGENTS.md":    includeFile("x.md"),
		"~/.personas/base/persona.json": `{"policy": {"tools": {"deny": ["bash"]}}}`,
		"~/.personas/.shared/x.md":      "home of {{persona}}\n",
	})
	c := f.compose("sh", "p")
	want(t, c.Text, "a xz|xz\n<!-- other -->home of p\n\np {{ persona }}\n<!-- include x.md -->\n<!-- included below -->")
	wantText(t, c.Warnings, `AGENTS.md:3: "{{ persona }}" stays.*AGENTS.md:4: this include stays`)
	want(t, len(c.Warnings), 2)
	want(t, len(c.PolicyFrom), 0)
}

func TestIncludeErrors(t *testing.T) {
	shared := files{
		".personas/.shared/loop.md": "\n\n" + includeFile("alias.md"), ".personas/.shared/alias.md": "-> loop.md",
		".personas/.shared/latin.md": "ok\ncaf\xe9", "~/.personas/.shared/home.md": "",
		".personas/.shared/big.md": strings.Repeat("x", 1<<20), ".personas/.shared/huge.md": strings.Repeat("x", 1<<20+1),
		".personas/.shared/fan8.md": "",
	}
	for level := range 8 {
		shared[fmt.Sprintf(".personas/.shared/fan%d.md", level)] = strings.Repeat(includeFile(fmt.Sprintf("fan%d.md", level+1)), 50)
	}
	f := newFixture(t, shared)
	for text, pattern := range map[string]string{
		"\n" + includeFile("lop.md"):                    `AGENTS.md:2: there is no "lop.md".*"loop.md"`,
		includeFile("home.md"):                          `there is no "home.md"`,
		includeFile("loop.md"):                          "loop.md:3: include cycle",
		`<!-- include {"persona":"p"} -->`:              "include cycle",
		`<!-- include {"persona":"nobody"} -->`:         `AGENTS.md:1: there is no persona "nobody"`,
		includeFile("../p/AGENTS.md"):                   "leads out",
		includeFile("/etc/passwd"):                      "leads out",
		includeFile("~/x"):                              "leads out",
		`<!-- include {} -->`:                           "exactly one",
		`<!-- include {"file":"a", "persona":"b"} -->`:  "exactly one",
		`<!-- include {file: "a"} -->`:                  "broken include",
		includeFile("latin.md"):                         "latin.md:2: this is not UTF-8",
		includeFile("huge.md"):                          "larger than 1 MiB",
		strings.Repeat(includeFile("big.md")+"\n", 100): "more than 4 MiB",
		includeFile("fan0.md"):                          "more than 1000 includes",
	} {
		f.write(files{".personas/p/AGENTS.md": text})
		f.refuses("sh", "p", pattern)
	}
}

func TestIncludeDepth(t *testing.T) {
	f := newFixture(t, files{".personas/p/AGENTS.md": includeFile("2"), ".personas/.shared/10": "bottom"})
	for depth := 2; depth < 10; depth++ {
		f.write(files{fmt.Sprint(".personas/.shared/", depth): includeFile(fmt.Sprint(depth + 1))})
	}
	want(t, f.text("sh", "p"), "bottom")
	f.set("INCLUDE_DEPTH", "9")
	f.refuses("sh", "p", "depth is over the limit of 9.*AGENT_PERSONA_INCLUDE_DEPTH")
}

func TestMeta(t *testing.T) {
	f := newFixture(t, files{"~/.personas/p/AGENTS.md": "text", ".personas/.shared/x.md": "{{persona}}", "other.md": "other"})
	want(t, f.text("sh", "p"), "text")
	for _, name := range []string{
		"meta.agents.md", "meta.AGENTS.md", ".persona/meta.AGENTS.md", ".persona/.shared/meta.AGENTS.md",
		".personas/meta.AGENTS.md", ".personas/.shared/meta.AGENTS.md",
	} {
		f.write(files{name: name + includeFile("x.md")})
		want(t, f.text("sh", "p"), "<!-- meta -->\n"+name+"p\n<!-- /meta -->\n\n<!-- persona -->\ntext\n<!-- /persona -->\n")
	}
	f.set("META_FILE", "other.md")
	f.set("META_POSITION", "after")
	want(t, f.text("sh", "p"), "<!-- persona -->\ntext\n<!-- /persona -->\n\n<!-- meta -->\nother\n<!-- /meta -->\n")
	f.set("META", "0")
	want(t, f.text("sh", "p"), "text")
	f.set("META", "1")
	f.set("META_FILE", "gone.md")
	wantText(t, f.compose("sh", "p").Warnings, `no meta file "gone.md"`)
}

func TestScaffoldIsReadyToUse(t *testing.T) {
	f := newFixture(t, files{".personas/README.md": "mine"})
	created, err := compose.Scaffold(f.project)
	f.check(err)
	want(t, len(created), 8)
	for _, name := range []string{"blank", "template"} {
		c := f.compose("claude", name)
		if c.Meta.Path != "" || c.Review != nil || len(c.Warnings) > 0 {
			t.Errorf("%s: %+v", name, c)
		}
	}
	wantText(t, f.text("sh", "template"), `\.persona/template/PLAN.md`)

	const meta = ".personas/.shared/meta.AGENTS.md"
	template := f.read(meta)
	f.write(files{meta: strings.ReplaceAll(template, "\n", " \r\n") + "\r\n"})
	want(t, f.compose("sh", "blank").Meta.Path, "")
	f.write(files{meta: template + "Edited."})
	created, err = compose.Scaffold(f.project)
	f.check(err)
	want(t, len(created), 0)
	wantText(t, f.text("sh", "blank"), "Edited")
	want(t, f.read(".personas/README.md"), "mine")
}

// Any text composes or is refused, and text with no directive and no token comes through whole.
func FuzzMarkdown(f *testing.F) {
	f.Add("a " + includeFile("x.md") + " {{persona}} {{b}} <!-- <!-- include {} -->")
	f.Add("<!--> <!---> <!-- include -->\r\n\xef\xbb\xbf")
	fixture := newFixture(f, files{".personas/.shared/x.md": "x"})
	f.Fuzz(func(t *testing.T, text string) {
		fixture.TB = t
		fixture.write(files{".personas/p/AGENTS.md": "." + text})
		c, err := fixture.site().Compose("sh", "p")
		if err == nil && !strings.Contains(text, "include") && !strings.Contains(text, "{{persona}}") && !strings.Contains(text, "\r") {
			want(t, c.Text, "."+text)
		}
	})
}
