package held

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	securejoin "github.com/cyphar/filepath-securejoin"

	"ack-run/overlay/gitconfig"
	"ack-run/policy"
)

const (
	maxFolders      = 20_000 // remembered at once
	maxIncludeDepth = 10     // git's own
)

// folder is a folder that has been examined, with those below it.
type folder map[string]folder

// discover examines the folders above a path that is about to change. Repositories are found only this
// way, so the cost follows what a run touches and not the size of the project.
func (g *Guard) discover(path string) error {
	if g.seen == nil || g.folders > maxFolders {
		g.seen, g.folders = folder{}, 0
	}
	node, end := g.seen, 0
	for name := range strings.SplitSeq(path[1:max(strings.LastIndexByte(path, '/'), 1)], "/") {
		end += 1 + len(name)
		if node[name] == nil {
			if err := g.examine(path[:end]); err != nil {
				return err
			}
			node[strings.Clone(name)] = folder{}
			g.folders++
		}
		node = node[name]
	}
	return nil
}

// forgetFolder makes discover look at a path afresh.
func (g *Guard) forgetFolder(path string) {
	node := g.seen
	for name := range strings.SplitSeq(filepath.Dir(path)[1:], "/") {
		node = node[name]
	}
	delete(node, filepath.Base(path))
}

func (g *Guard) examine(dir string) error {
	if g.rootOf(dir) == "" {
		return nil
	}
	if err := checkSearchable(dir); err != nil {
		return err
	}
	if isGitDir(dir) {
		g.history.note(dir)
		if !isDotGit(dir) {
			g.learnRepository(dir, dir, dir)
		}
	}
	own, common := gitDirsOf(dir)
	if own != "" {
		g.learnRepository(dir, own, common)
	}
	if own != "" || dir == g.places.Workspace {
		for _, r := range projectRules() {
			g.followLink(dir+r.path, r.scope, project)
		}
	}
	return nil
}

// gitDirsOf returns the git directory and common directory of the work tree at top, if there is one.
func gitDirsOf(top string) (own, common string) {
	if !exists(top + "/.git") {
		return "", ""
	}
	own = realPath(top, ".git")
	if file, _ := read(own); file != nil {
		own = pointerTarget(top, file)
	}
	if own == "" {
		return "", ""
	}
	if file, _ := read(own + "/commondir"); file != nil {
		return own, realPath(own, firstLine(file))
	}
	return own, own
}

func firstLine(file *content) string { return strings.TrimRight(string(file.Data), "\r\n") }

// pointerTarget returns where a .git file in dir leads, or "".
func pointerTarget(dir string, file *content) string {
	if path, ok := strings.CutPrefix(firstLine(file), "gitdir: "); ok {
		return realPath(dir, path)
	}
	return ""
}

// realPath resolves a path that need not exist, from dir if it is relative. It returns "" for a loop.
func realPath(dir, path string) string {
	if !filepath.IsAbs(path) {
		path = dir + "/" + path
	}
	resolved, _ := securejoin.SecureJoin("/", path)
	return resolved
}

func (g *Guard) learnRepository(top, own, common string) {
	g.learnHooks(common+"/hooks", wholeFolder)
	for _, file := range []string{common + "/config", own + "/config.worktree"} {
		g.followLink(file, oneFile, config)
		g.learnSettings(top, file, 0)
	}
	for _, file := range g.userGitFiles {
		g.learnSettings(top, file, 0)
	}
}

// learnUserFiles guards the user's own git settings, which a repository of dotfiles holds.
func (g *Guard) learnUserFiles(env policy.Env) {
	base := g.places.Home + "/.config"
	if filepath.IsAbs(env["XDG_CONFIG_HOME"]) {
		base = env["XDG_CONFIG_HOME"]
	}
	for _, file := range []string{"/etc/gitconfig", base + "/git/config", g.places.Home + "/.gitconfig", env["GIT_CONFIG_GLOBAL"]} {
		if filepath.IsAbs(file) {
			g.userGitFiles = append(g.userGitFiles, file)
			g.addRule(rule{path: realPath("/", file), kind: config})
			g.learnSettings(g.places.Workspace, file, 0)
		}
	}
}

// learnSettings guards what a settings file includes and the hooks that it names, under any condition.
func (g *Guard) learnSettings(top, path string, depth int) {
	file, _ := read(realPath("/", path))
	entries, _ := gitconfig.Parse(file.data())
	for _, entry := range entries {
		value := entry.Value
		if strings.HasPrefix(value, "~/") {
			value = g.places.Home + value[1:]
		}
		switch {
		case entry.Key == "core.hookspath" && value != "":
			g.learnHooksPath(top, value)
		case isInclude(entry) && depth < maxIncludeDepth:
			if included := realPath(filepath.Dir(path), value); included != realPath("/", path) {
				g.addRule(rule{path: included, kind: config})
				g.learnSettings(top, included, depth+1)
			}
		}
	}
}

func (g *Guard) learnHooksPath(top, value string) {
	dirs := []string{filepath.Clean(value)}
	if filepath.Base(dirs[0]) == "_" { // husky's stubs run the scripts one level up
		dirs = append(dirs, filepath.Dir(dirs[0]))
	}
	for _, dir := range dirs {
		// In a folder made for them, hooks call their neighbours. Any other also holds ordinary work.
		reach := hooksInFolder
		if lower := strings.ToLower(dir); strings.Contains(lower, "hook") || strings.Contains(lower, "husky") {
			reach = wholeFolder
		}
		if !filepath.IsAbs(dir) {
			if dir != "." && filepath.IsLocal(dir) { // each work tree has its own, and a run can add one anywhere
				g.addRule(rule{"/" + dir, true, hooksInFolder, hook})
			}
			dir = filepath.Join(top, dir)
		}
		g.addRule(rule{path: dir, scope: reach, kind: hook})
		g.learnHooks(dir, reach)
	}
}

// learnHooks guards the files that a hooks folder, or a hook in it, is a symlink to.
func (g *Guard) learnHooks(dir string, reach scope) {
	g.followLink(dir, reach, hook)
	if info, err := os.Stat(dir); err != nil || !info.IsDir() {
		return
	}
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		if entry.Type() == os.ModeSymlink && slices.Contains(hookNames, entry.Name()) {
			g.followLink(dir+"/"+entry.Name(), oneFile, hook)
		}
	}
}

// leansOnNeighbours reports whether a git directory takes hooks or settings from files that it finds by
// their place, so that it would take others elsewhere.
func leansOnNeighbours(dir string) (leans bool) {
	file, _ := read(dir + "/config")
	entries, _ := gitconfig.Parse(file.data())
	_ = walk(dir+"/hooks", func(_ string, link bool) error {
		leans = leans || link
		return nil
	})
	return leans || file != nil && file.Link || slices.ContainsFunc(entries, isInclude)
}

func isInclude(entry gitconfig.Entry) bool {
	section, _, name := entry.Parts()
	return name == "path" && (section == "include" || section == "includeif")
}

func (g *Guard) followLink(path string, reach scope, kind kind) {
	if target := realPath("/", path); target != path && !isVendored(target) {
		g.addRule(rule{path: target, scope: reach, kind: kind})
	}
}

func (g *Guard) addRule(r rule) {
	if !r.anywhere && g.rootOf(r.path) == "" {
		return
	}
	if r.path = strings.ToLower(r.path); !slices.Contains(g.rules, r) {
		g.rules = append(g.rules, r)
	}
}
