package policy

import (
	"encoding/json"
	"math/rand/v2"
	"path"
	"slices"
	"strings"
	"testing"
	"testing/fstest"
	"unicode/utf8"

	"github.com/bmatcuk/doublestar/v4"

	"ack-run/policy/command"
)

// dice makes small random policies and paths from few names, so that they often meet.
type dice struct{ *rand.Rand }

func newDice(seed uint64) dice { return dice{rand.New(rand.NewPCG(seed, 4))} }

func (d dice) pick(choices ...string) string { return choices[d.IntN(len(choices))] }

func (d dice) join(most int, choices ...string) string {
	names := make([]string, 1+d.IntN(most))
	for i := range names {
		names[i] = d.pick(choices...)
	}
	return strings.Join(names, "/")
}

func (d dice) relative() string { return d.join(4, "a", "b", "ab", ".a") }
func (d dice) path() string     { return d.pick(work, work, home+"/d") + "/" + d.relative() }
func (d dice) glob() string     { return d.join(3, "a", "b", "ab", "*", "a*", "?b", "**", "{a,b}", "[!a]") }

func (d dice) list(given bool) []string {
	if !given {
		return nil
	}
	var list []string
	for i := range 1 + d.IntN(3) {
		sign := ""
		if i > 0 {
			sign = d.pick("", "!")
		}
		list = append(list, sign+d.pick("", "./", "**/", "~/d/")+d.glob())
	}
	return list
}

func (d dice) policy() Policy {
	return Policy{Paths: Paths{Allow: d.list(d.IntN(2) == 0), Read: d.list(d.IntN(3) == 0), Deny: d.list(d.IntN(3) > 0)}}
}

func (d dice) access() Access {
	return Access{Op: Op(d.pick("read", "write", "mkdir", "delete")), Path: d.path(), IsDir: d.IntN(3) == 0}
}

// judgeOf returns nil for layers that Check refuses.
func judgeOf(layers Layers) *Judge {
	j, _ := NewJudge(Plan{Places: testPlaces(), Layers: layers, Mounts: layers.Mounts(testPlaces())})
	return j
}

// permits is what a run can really do: the mounts must show a path, and the Judge allow it.
func permits(j *Judge, a Access) bool { return j.Access(a) == nil && j.Unseen(a.Path) == nil }

func show(layers Layers) string {
	text, _ := json.Marshal(layers)
	return string(text)
}

func TestPatternsAgreeWithAnotherGlobMatcher(t *testing.T) {
	d := newDice(1)
	rules := pathRules{places: testPlaces()}
	for range 30000 {
		glob, name := d.glob(), d.relative()
		p, err := parsePattern(glob, testPlaces())
		if err != nil {
			t.Fatal(err)
		}
		reference := glob
		if !strings.Contains(glob, "/") {
			reference = "**/" + glob
		}
		for strings.HasSuffix(reference, "/**") {
			reference = strings.TrimSuffix(reference, "/**")
		}
		want := false
		for above := name; above != "."; above = path.Dir(above) {
			want = want || doublestar.MatchUnvalidated(reference, above)
		}
		if got := p.match(rules.subject(work+"/"+name, false)).found(); got != want {
			t.Fatalf("%q on %q: got %v", glob, name, got)
		}
	}
}

func TestLayersKeepTheirRanks(t *testing.T) {
	d := newDice(2)
	for range 3000 {
		root, persona := Policy{Paths: Paths{Deny: d.list(true)}}, d.policy()
		flags := Policy{Paths: Paths{Allow: d.list(true)[:1], Read: d.list(true)[:1]}}
		layers := Layers{Root: root, Persona: persona, Flags: flags}
		all, plain := judgeOf(layers), judgeOf(Layers{Root: root, Persona: persona})
		if all == nil {
			continue
		}
		for range 20 {
			a := d.access()
			if permits(plain, a) && !permits(all, a) {
				t.Fatalf("%s: the flags took away %+v", show(layers), a)
			}
			if v := plain.paths.denied(plain.paths.subject(a.Path, a.IsDir), a.Op); v.layer == layerRoot && plain.Unseen(a.Path) == nil && permits(all, a) {
				t.Fatalf("%s: the flags beat root on %+v", show(layers), a)
			}
			if all.Access(Access{Op: OpRead, Path: a.Path}) != nil && !all.MayDenyUnder(path.Dir(a.Path)) {
				t.Fatalf("%s: %s is denied but not watched", show(layers), a.Path)
			}
		}
	}
}

func TestAPolicyThatDoesNotWidenPermitsNoMore(t *testing.T) {
	d := newDice(3)
	compared := 0
	for range 10000 {
		base, other := d.policy(), d.policy()
		p := base
		switch d.IntN(6) {
		case 0:
			p.Paths.Allow = other.Paths.Allow
		case 1:
			p.Paths.Read = other.Paths.Read
		case 2:
			p.Paths.Deny = slices.Concat(base.Paths.Deny, other.Paths.Deny)
		case 3:
			p.Paths.Read = slices.Concat(base.Paths.Read, other.Paths.Read)
		case 4:
			p.Paths.Allow = slices.Concat(base.Paths.Allow, other.Paths.Allow)
		default:
			p, base = other, Policy{}
		}
		mine, theirs := judgeOf(Layers{Persona: p}), judgeOf(Layers{Persona: base})
		if mine == nil || theirs == nil || len(p.Widens(base)) > 0 {
			continue
		}
		compared++
		for range 30 {
			if a := d.access(); !a.IsDir && a.Op != OpMkdir && permits(mine, a) && !permits(theirs, a) {
				t.Fatalf("%s permits %+v and %s does not", show(Layers{Persona: p}), a, show(Layers{Persona: base}))
			}
		}
	}
	if compared < 1000 {
		t.Errorf("only %d pairs were compared", compared)
	}
}

func TestNoAllowedRenameUncoversAFile(t *testing.T) {
	d := newDice(4)
	for range 30000 {
		layers := Layers{Persona: d.policy()}
		j := judgeOf(layers)
		top := d.pick(work, home+"/d") + "/"
		from, to, file := top+d.relative(), top+d.relative(), d.relative()
		if j == nil || j.Unseen(from) != nil || j.mounts.at(from) != j.mounts.at(to) ||
			j.Access(Access{Op: OpRename, Path: from, To: to, IsDir: true}) != nil || j.RenameTree(from, to, fstest.MapFS{file: {}}) != nil {
			continue
		}
		for _, op := range []Op{OpRead, OpWrite} {
			if permits(j, Access{Op: op, Path: from + "/" + file}) != permits(j, Access{Op: op, Path: to + "/" + file}) {
				t.Fatalf("%s: renaming %s to %s changes who may %s %s", show(layers), from, to, op, file)
			}
		}
	}
}

func FuzzPattern(f *testing.F) {
	for _, seed := range [][2]string{{".env*", "a/.env"}, {"**/{a,b}/**/[!x]", "a/b/c"}, {`\*a `, "*a "}, {"!~/..", "a\xff"}, {"a*]", "a]"}} {
		f.Add(seed[0], seed[1])
	}
	rules := pathRules{places: testPlaces()}
	f.Fuzz(func(t *testing.T, text, name string) {
		s := rules.subject(path.Join(work, path.Clean("/"+name)), true)
		if p, err := parsePattern(text, testPlaces()); err == nil {
			if h := p.match(s); h.first > h.last || h.last > len(s.path) {
				t.Errorf("%q on %q: %+v", text, s.path, h)
			}
		}
		if p, err := parsePattern(EscapePath(s.path), testPlaces()); err == nil && utf8.ValidString(name) && !p.match(s).found() {
			t.Errorf("%q does not match its own escaped form", s.path)
		}
	})
}

func FuzzText(f *testing.F) {
	for _, seed := range []string{"plain é", "a\x1b[2J\n", "\u202e\xff", "it's a \"b\" \\"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		safe := Printable(text)
		if !utf8.ValidString(safe) || strings.ContainsAny(safe, "\x00\x1b\n\r\u009b\u202e") || Printable(safe) != safe {
			t.Errorf("Printable(%q) = %q", text, safe)
		}
		if words, err := command.Split(ShellWords("x", text)); err != nil || !slices.Equal(words, []string{"x", text}) {
			t.Errorf("ShellWords(%q) splits into %q, %v", text, words, err)
		}
	})
}

func TestFlagPath(t *testing.T) {
	for value, want := range map[string]string{
		".env": ".env", "**/a/b": "**/a/b", "~/x": "~/x", "/x": "/x", ".": `/w/\[a\]/.`, "../x": `/w/\[a\]/../x`, "a/*.md": `/w/\[a\]/a/*.md`,
	} {
		if got := FlagPath(value, "/w/[a]"); got != want {
			t.Errorf("FlagPath(%q) = %q, want %q", value, got, want)
		}
	}
}

func TestAnchorName(t *testing.T) {
	for _, name := range []string{".env", "docs/", `\[id\]`} {
		if got := AnchorName(name); got != "./"+name {
			t.Errorf("AnchorName(%q) = %q", name, got)
		}
	}
	for _, pattern := range []string{"*.key", "**/.env", "a/b", "./a", "~", "/a", ".", "!a", "$HOME", ""} {
		if got := AnchorName(pattern); got != pattern {
			t.Errorf("AnchorName(%q) = %q", pattern, got)
		}
	}
}
