package manual

import (
	"io/fs"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"
)

var (
	link     = regexp.MustCompile(`\]\(([^)#\s]*)#?([^)\s]*)\)`)
	heading  = regexp.MustCompile(`(?m)^#+ (.*)$`)
	unlinked = regexp.MustCompile(`[^\w -]`)
	// A file or folder of the repository, in code quotes.
	source = regexp.MustCompile("`((?:bpf|cmd|docs|overlay|policy|sandbox|scripts|supervisor)/[a-z0-9_./-]*)`")
)

func anchors(page Page) (found []string) {
	for _, title := range heading.FindAllStringSubmatch(page.Prose(), -1) {
		found = append(found, strings.ReplaceAll(unlinked.ReplaceAllString(strings.ToLower(title[1]), ""), " ", "-"))
	}
	return found
}

func TestLinksAndPathsLeadSomewhere(t *testing.T) {
	repository := os.DirFS("../..")
	pages, err := Pages(repository)
	if err != nil {
		t.Fatal(err)
	}
	readme := pages[len(pages)-1]
	for _, page := range pages {
		if page != readme && !strings.Contains(readme.Text, "("+page.Path+")") {
			t.Errorf("the README does not list %s", page.Path)
		}
		for _, named := range source.FindAllStringSubmatch(page.Prose(), -1) {
			if _, err := fs.Stat(repository, path.Clean(named[1])); err != nil {
				t.Errorf("%s: %v", page.Path, err)
			}
		}
		for _, target := range link.FindAllStringSubmatch(page.Prose(), -1) {
			file := page.Path
			if target[1] != "" {
				file = path.Join(path.Dir(page.Path), target[1])
			}
			if text, err := fs.ReadFile(repository, file); err != nil {
				t.Errorf("%s: %v", page.Path, err)
			} else if target[2] != "" && !slices.Contains(anchors(Page{file, string(text)}), target[2]) {
				t.Errorf("%s: %s has no heading for #%s", page.Path, file, target[2])
			}
		}
	}
}
