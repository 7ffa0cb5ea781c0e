package overlay

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
)

const userCatalog = "~/.config/ack-run/catalog/"

func stack(name, more string) files {
	return files{"catalog/stacks/" + name + "/stack.yaml": "name: " + name + "\n" + more}
}

func TestExampleCatalog(t *testing.T) {
	f := newFixture(t, nil)
	f.check(os.CopyFS(f.path(userCatalog), os.DirFS("../docs/examples/catalog")))
	c := f.compose("", "backend")
	want(t, c.Adapter.Name(), "claude")
	wantText(t, c.Text, "^You pair with")
	wantText(t, c.Rules, `^\[{workflow Reproduce.*\n \[\]} {python-style Give every.*\n \[\*\*/\*\.py\]}\]$`)
	want(t, c.Skills[0].Path+" "+c.Commands[0].Path, "bisect/SKILL.md ship.md")
	want(t, c.Bypass && !c.ReplaceProject && !c.ReplacePrompt && len(c.Warnings) == 0, true)
	want(t, f.prepare("backend", Request{}).Command.Env["PYTHONDONTWRITEBYTECODE"], "1")
	want(t, f.compose("", "omp_superpowers").Adapter.Name(), "omp")
	for _, name := range []string{"backend", "claude_superpowers", "omp_superpowers"} {
		want(t, slices.Contains(f.compose("", name).Policy.Paths.Mask, ".env"), true)
	}
	want(t, f.compose("codex", "omp_superpowers").Adapter.Name(), "codex")
}

func TestCatalogOrder(t *testing.T) {
	f := newFixture(t, nil)
	f.env["HARNESSED_DIR"] = f.path("~/shipped")
	order := []string{"catalog/", userCatalog, "~/.config/harnessed/catalog/", "~/shipped/catalog/"}
	for _, catalog := range order {
		f.write(files{catalog + "stacks/s/stack.yaml": "name: s\ninstructions: From " + catalog})
	}
	for _, catalog := range order {
		want(t, f.text("", "s"), "From "+catalog)
		f.check(os.RemoveAll(f.path(catalog)))
	}
	f.refuses("", "s", `there is no stack "s"`)
}

func TestAProgramComesBeforeAStackOfItsName(t *testing.T) {
	f := newFixture(t, stack("sh", ""))
	f.write(stack("pairing", ""))
	site := f.site()
	want(t, fmt.Sprint(site.StandsAlone("pairing"), site.StandsAlone("sh"), site.StandsAlone("other")), "true false false")
}

func TestExtends(t *testing.T) {
	f := newFixture(t, files{
		"catalog/stacks/base/stack.yaml":        "name: base\ninstructions: not this one",
		userCatalog + "stacks/base/identity.md": "base of {{persona}}",
		userCatalog + "stacks/base/stack.yaml": "name: base\nharness: Codex\ninstructions: identity.md\nrecipes: [a]\n" +
			"state: {session_state: volume}\npolicy: {tools: {deny: [task]}}",
		userCatalog + "stacks/child/stack.yaml": "name: child\nextends: base\nrecipes: [b, a]\npolicy: {tools: {deny: [bash]}}",
		userCatalog + "stacks/own/stack.yaml": "name: own\nextends: child\nharness: omp\nstate: {persist: true}\n" +
			"instructions: |\n  See the\n  README.md\n",
		userCatalog + "recipes/a/recipe.yaml": "rules: [a.md]", userCatalog + "recipes/a/a.md": "a",
		userCatalog + "recipes/b/recipe.yaml": "rules: [rules]", userCatalog + "recipes/b/rules/b/RULE.md": "b",
	})
	child := f.compose("", "child")
	want(t, fmt.Sprintln(child.Adapter.Name(), child.Text, child.Rules, child.Policy.Tools.Deny), "codex base of child [{a a []} {b b []}] [task bash]\n")
	want(t, f.site().brief(child, nil).PrivateState, "child")
	wantText(t, child.Warnings, "session_state: volume")
	own := f.compose("", "own")
	want(t, fmt.Sprintln(own.Adapter.Name(), own.PrivateState, own.Text), "omp false See the\nREADME.md\n\n")
}

func TestAStackExtendsABuiltInPersona(t *testing.T) {
	f := newFixture(t, files{
		userCatalog + "stacks/base/stack.yaml":  "name: base\nextends: reviewer",
		userCatalog + "stacks/child/stack.yaml": "name: child\nextends: base\npolicy: {tools: {deny: [task]}}",
		userCatalog + "stacks/plain/stack.yaml": "name: plain\nextends: blank",
	})
	child, reviewer := f.compose("", "child"), f.compose("claude", "reviewer")
	want(t, fmt.Sprint(child.Policy.Paths, child.Policy.Network), fmt.Sprint(reviewer.Policy.Paths, reviewer.Policy.Network))
	want(t, slices.Contains(child.Policy.Tools.Deny, "task") && child.Bypass && child.Text == "", true)
	f.write(files{userCatalog + "stacks/dev/stack.yaml": "name: dev\nextends: dev"})
	want(t, slices.Contains(f.compose("", "dev").Policy.Paths.Mask, ".env"), true)
	want(t, len(f.compose("", "plain").Policy.Paths.Mask), 0)

	// A project cannot put a weaker stack in the built-in's place unasked.
	want(t, len(f.site().Library().Requests(child.Persona)), 0)
	f.write(stack("reviewer", ""))
	wantText(t, f.site().Library().Requests(f.compose("", "child").Persona), "unlike the .* child")
}

func TestPersonaUsesRecipesAndRules(t *testing.T) {
	f := newFixture(t, persona(`{"recipes": ["r"]}`))
	f.write(files{
		".personas/p/rules/own.md":    "\ufeff---\r\ndescription: x\r\npaths: src/*.{c,h}, Makefile\r\n---\r\nof {{persona}}",
		".personas/p/rules/empty.md":  "\n",
		".personas/p/rules/.DS_Store": "\x00",
		"catalog/recipes/r/recipe.yaml": "rules:\n- {path: c.md, only_harnesses: [claude]}\n" +
			"mcp:\n  servers:\n  - {name: web, url: 'https://a.test', transport: sse}\nenv: {DB: '{persist:db}/x', API_KEY: k}",
		"catalog/recipes/r/c.md": "claude's",
	})
	want(t, fmt.Sprintf("%q", f.compose("claude", "p").Rules), `[{"c" "claude's" []} {"own" "of p" ["src/*.{c,h}" "Makefile"]}]`)
	want(t, len(f.compose("codex", "p").Rules), 1)
	want(t, f.compose("codex", "p").Servers["web"].Transport, "sse")
	env := f.prepare("p", Request{}).Command.Env
	want(t, env["DB"]+" "+env["API_KEY"], f.path("~/.persist/db/x")+" k")
}

func TestEgressOpensHostsAndClosesNone(t *testing.T) {
	f := newFixture(t, files{"catalog/recipes/r/recipe.yaml": "egress: [a.test]"})
	for network, allowed := range map[string]string{
		"{}": "[* a.test]", "{deny: ['*']}": "[a.test]", "{allow: [b.test]}": "[b.test a.test]",
	} {
		f.write(stack("s", "recipes: [r]\npolicy: {network: "+network+"}"))
		want(t, fmt.Sprint(f.compose("", "s").Policy.Network.Allow), allowed)
	}
}

func TestWhatNeedsAContainerIsReported(t *testing.T) {
	f := newFixture(t, stack("s", "recipes: [built, mixed]\nservices: [db]\nssh_keys: []"))
	f.write(files{
		"catalog/recipes/built/recipe.yaml": "name: built\ninstall: {system: apt}", "catalog/recipes/built/Dockerfile": "",
		"catalog/recipes/mixed/recipe.yaml": "mcp:\n  servers:\n  - {name: side, service: db}\n  - {name: plain, command: x}",
	})
	c := f.compose("", "s")
	wantText(t, c.Warnings, `recipe built needs a container for its Dockerfile, install.system.*nothing else`+
		`.*stack s: service db is left out: there is no service "db".*recipe mixed: server "side" is left out`)
	want(t, len(c.Servers), 1)
}

func TestBadCatalogs(t *testing.T) {
	f := newFixture(t, files{
		"catalog/recipes/a/recipe.yaml": "rules: [x.md]\nskills: [s]\nmcp: {servers: [{name: m, command: x}]}\nenv: {V: a}",
		"catalog/recipes/a/x.md":        "", "catalog/recipes/a/s/SKILL.md": "",
		"catalog/recipes/b/x.md": "", "catalog/recipes/b/s/SKILL.md": "", "catalog/recipes/b/x.txt": "",
		"catalog/recipes/b/typo.md":         "---\npath: ['*.py']\n---\n",
		"catalog/recipes/out.md":            "-> ../../README.md",
		"catalog/recipes/loop/again":        "-> .",
		"catalog/recipes/f/one/recipe.yaml": "name: one", "catalog/recipes/f/two/recipe.yaml": "name: two",
		"catalog/stacks/t/stack.yaml": "name: t\nextends: s", "README.md": "",
	})
	for manifest, pattern := range map[string]string{
		"recipe: [a]":                    `stack.yaml:2: unknown key "recipe".*"recipes"`,
		"recipes: [nowhere]":             `stack.yaml:2: there is no recipe "nowhere"`,
		"recipes: [../stacks/t]":         "not a path",
		"recipes: [f/one, f/two]":        "variants of one recipe",
		"harness: cluade":                `stack.yaml:2: there is no harness "cluade".*"claude"`,
		"harness: ./bin/claude":          "there is no harness",
		"extends: t":                     "cycle",
		"instructions: gone.md":          `stack.yaml:2: there is no "gone.md"`,
		"instructions: ../../../x.md":    "leads out of the catalog",
		"state: {session_state: volumn}": `"volume"`,
	} {
		f.write(stack("s", manifest))
		f.refuses("", "s", pattern)
	}
	f.write(stack("s", "recipes: [a, b]"))
	for manifest, pattern := range map[string]string{
		"rules: [x.md]": `recipe.yaml:1: rule "x" comes from both recipe a and recipe b`,
		"skills: [s]":   `skill "s" comes from both recipe a and recipe b`,
		"mcp: {servers: [{name: m, command: x}]}": `server "m" comes from both recipe a and recipe b`,
		"env: {V: b}":                         `variable "V" comes from both recipe a and recipe b`,
		"install: gone.sh":                    `recipe.yaml:1: there is no script "gone.sh"`,
		"install: ../a/x.md":                  "there is no script",
		"hooks: {PreTooluse: [x]}":            `there is no event "PreTooluse".*"PreToolUse"`,
		"hooks: {Stop: [{matcher: x}]}":       `a hook needs a "command"`,
		"hooks: {skip_harnesses: [opm]}":      `there is no harness "opm"`,
		"persist: [{name: ../x}]":             `is no "name"`,
		"persist: [{path: x, scope: global}]": "starts with / or ~/",
		"env: {PATH: /x}":                     "cannot set",
		"conflicts: [a]":                      "recipe b conflicts with recipe a",
		"rules: [gone.md]":                    `there is no "gone.md"`,
		"rules: [x.txt]":                      "a rule is a .md file",
		"rules: [typo.md]":                    `typo.md:2: unknown key "path".*"paths"`,
		"rules: [/etc/x.md]":                  "leads out of the catalog",
		"rules: [../../../README.md]":         "leads out of the catalog",
		"rules: [../out.md]":                  "links to",
		"skills: [../loop]":                   "leads back into it",
		"\negress: ['a b']":                   `recipe.yaml:2: .*"a b"`,
	} {
		f.write(files{"catalog/recipes/b/recipe.yaml": manifest})
		f.refuses("", "s", pattern)
	}
	f.write(files{"catalog/stacks/u/stack.yaml": "name: other", "catalog/stacks/v/stack.yml": ""})
	f.refuses("", "u", `"name: u"`)
	f.refuses("", "v", "rename it to stack.yaml")
}

func TestProfileFollowsItsSources(t *testing.T) {
	f := newFixture(t, stack("s", "instructions: first\nrecipes: [r]"))
	f.write(files{"catalog/recipes/r/recipe.yaml": "rules: [x.md]", "catalog/recipes/r/x.md": "---\npaths: ['*.c']\n---\nx"})
	const profile = "~/.local/state/ack-run/profiles/s/"
	refresh := func() {
		built := f.site().Profile(f.compose("", "s"))
		f.check(built.Refresh())
	}
	refresh()
	want(t, f.read(profile+".claude/rules/x.md"), "---\npaths: [\"*.c\"]\n---\nx")
	f.write(files{profile + "marker": "untouched"})
	refresh()
	want(t, f.read(profile+"marker"), "untouched")

	f.write(stack("s", "instructions: second"))
	refresh()
	want(t, f.read(profile+".claude/CLAUDE.md"), "second")
	if _, err := os.Stat(f.path(profile + ".claude/rules")); err == nil {
		t.Error("a rule outlived its recipe")
	}
}

// Whatever the manifests hold, composing gives a stack or an error that says where.
func FuzzCatalog(f *testing.F) {
	f.Add("recipes: [r]\ninstructions: text\nstate: {session_state: host}", "rules: [x.md]\nenv: {A: '{persist:a}'}", "---\npaths: a,{b,c}\n---\nx")
	f.Add("recipes: [r]\nsettings: {a: [1, {b: 0x1f}]}", "install: {script: x.md, refs: {a: {repo: r, ref: v}}}\nhooks: {Stop: [x]}\npersist: [.a]", "")
	fixture := newFixture(f, nil)
	f.Fuzz(func(t *testing.T, manifest, recipe, rule string) {
		fixture.TB = t
		fixture.write(stack("s", manifest))
		if !strings.HasPrefix(recipe, "-> ") && !strings.HasPrefix(rule, "-> ") {
			fixture.write(files{"catalog/recipes/r/recipe.yaml": recipe, "catalog/recipes/r/x.md": rule})
		}
		if _, err := fixture.site().Compose("", "s"); err != nil {
			fixture.wantError(err, `\.yaml|stack s|x\.md`)
		}
	})
}
