package habit

import (
	"errors"
	"path"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
)

const (
	globChars     = `*?[]{}\`
	maxGlobBytes  = 1024
	maxGlobBraces = 4 // the cost of a match doubles with each group
)

// globs matches paths that are relative to the workspace. It is asked about every change of a file,
// so the usual shapes cost one look-up however many there are.
type globs struct {
	all        bool
	extensions map[string]bool // "*.go"
	names      map[string]bool // "Makefile" and "vendor/", which keeps its slash
	nameGlobs  []string
	pathGlobs  []string
}

func (g *globs) add(text string) error {
	if g.names == nil {
		g.extensions, g.names = map[string]bool{}, map[string]bool{}
	}
	bare, isFolder := strings.CutSuffix(text, "/")
	switch {
	case bare == "" || text[0] == '/' || text[0] == '~' || strings.HasPrefix(text, "../"):
		return errors.New("it is no path in the workspace")
	case len(text) > maxGlobBytes || strings.Count(text, "{") > maxGlobBraces || !doublestar.ValidatePattern(bare):
		return errors.New("it is not a valid glob, or is too large a one")
	case strings.Contains(text, ", ") || strings.Contains(text, ",*") && !strings.Contains(text, "{"):
		return errors.New("a comma does not separate files here; give each an entry of its own in a list")
	case text == "*" || text == "**" || bare == ".":
		g.all = true
	case strings.Contains(bare, "/"):
		g.pathGlobs = append(g.pathGlobs, strings.TrimPrefix(bare, "./")+"/**")
	case !strings.ContainsAny(text, globChars):
		g.names[text] = true
	case isFolder:
		g.pathGlobs = append(g.pathGlobs, "**/"+bare+"/**")
	case text == "*"+path.Ext(text) && !strings.ContainsAny(text[1:], globChars):
		g.extensions[text[1:]] = true
	default:
		g.nameGlobs = append(g.nameGlobs, text)
	}
	return nil
}

func (g *globs) match(file string) bool {
	if g.all || g.extensions[path.Ext(file)] {
		return true
	}
	for part := range strings.SplitAfterSeq(file, "/") {
		if g.names[part] || g.names[strings.TrimSuffix(part, "/")] {
			return true
		}
	}
	matches := func(subject string) func(string) bool {
		return func(glob string) bool { return doublestar.MatchUnvalidated(glob, subject) }
	}
	return slices.ContainsFunc(g.nameGlobs, matches(path.Base(file))) || slices.ContainsFunc(g.pathGlobs, matches(file))
}
