package habit

import (
	"strings"
	"testing"
)

func TestGlobsMatchAsInAnIgnoreFile(t *testing.T) {
	for glob, files := range map[string]struct{ matched, missed string }{
		"*":           {"a b/c.go", ""},
		"*.go":        {"a.go pkg/deep/b.go", "go a.gold a.go/b"},
		"*.test.js":   {"a.test.js src/b.test.js", "a.js test.js"},
		"*.{c,h}":     {"a.c lib/b.h", "a.cc"},
		"Makefile":    {"Makefile sub/Makefile Makefile/a", "Makefile.am"},
		"docs/":       {"docs/a web/docs/deep/b", "docs docsite/a"},
		"test*/":      {"tests/a src/testdata/b", "src/a"},
		"src/lib":     {"src/lib src/lib/a", "web/src/lib/a src/library"},
		"./src/*.ts":  {"src/a.ts", "src/deep/a.ts"},
		"src/**/*.ts": {"src/a.ts src/deep/a.ts", "a.ts"},
	} {
		var g globs
		if err := g.add(glob); err != nil {
			t.Fatalf("%s: %v", glob, err)
		}
		for want, names := range map[bool]string{true: files.matched, false: files.missed} {
			for name := range strings.FieldsSeq(names) {
				if g.match(name) != want {
					t.Errorf("%s on %s: want %v", glob, name, want)
				}
			}
		}
	}
}

func TestGlobsOutsideTheWorkspaceOrTooCostlyAreRefused(t *testing.T) {
	for _, glob := range []string{"", "/", "/etc/x", "~/x", "../x", "[a", "*.js, *.ts", "*.js,*.ts", strings.Repeat("{a,b}", maxGlobBraces+1), strings.Repeat("a", maxGlobBytes+1)} {
		if new(globs).add(glob) == nil {
			t.Errorf("%.40q was accepted", glob)
		}
	}
}
