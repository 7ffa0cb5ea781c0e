// Package manual reads the README and the pages under docs, for the tests that keep them true.
package manual

import (
	"io/fs"
	"regexp"
	"strings"
)

// Page is one Markdown file.
type Page struct {
	Path string // from the top of the repository
	Text string
}

// Block is a fenced example.
type Block struct{ Language, Text string }

var fenced = regexp.MustCompile("(?ms)^```(\\w*)[^\n]*\n(.*?)^```$")

// Pages reads the whole manual from the top of the repository.
func Pages(repository fs.FS) (pages []Page, err error) {
	paths, err := fs.Glob(repository, "docs/*.md")
	if err != nil {
		return nil, err
	}
	for _, path := range append(paths, "README.md") {
		text, err := fs.ReadFile(repository, path)
		if err != nil {
			return nil, err
		}
		pages = append(pages, Page{path, string(text)})
	}
	return pages, nil
}

// Blocks lists the page's examples.
func (p Page) Blocks() (blocks []Block) {
	for _, found := range fenced.FindAllStringSubmatch(p.Text, -1) {
		blocks = append(blocks, Block{found[1], found[2]})
	}
	return blocks
}

// Prose is the page without its examples.
func (p Page) Prose() string { return fenced.ReplaceAllString(p.Text, "") }

// Commands lists the lines of a shell example that start ack-run.
func (b Block) Commands() (lines []string) {
	prompt, isShell := map[string]string{"sh": "", "console": "$ "}[b.Language]
	for line := range strings.Lines(b.Text) {
		command, typed := strings.CutPrefix(strings.TrimSpace(line), prompt)
		if isShell && typed && strings.HasPrefix(strings.TrimPrefix(command, "sudo "), "ack-run ") {
			lines = append(lines, command)
		}
	}
	return lines
}
