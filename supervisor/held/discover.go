package held

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"

	securejoin "github.com/cyphar/filepath-securejoin"
	"golang.org/x/sys/unix"

	"ack-run/overlay/gitconfig"
	"ack-run/policy"
	"ack-run/policy/protect"
	"ack-run/sandbox/linux"
)

const (
	maxFolders      = 20_000 // remembered at once
	maxIncludeDepth = 10     // git's own
)

// folder is a folder that has been examined, with those below it.
type folder map[string]folder

// discover examines the folders above a path that is about to change. Repositories are found only this
// way, so the cost follows what a run touches and not the size of the project.
func (tr *Tracker) discover(path string) error {
	if tr.seen == nil || tr.folders > maxFolders {
		tr.seen, tr.folders = folder{}, 0
	}
	node, end := tr.seen, 0
	for name := range strings.SplitSeq(path[1:max(strings.LastIndexByte(path, '/'), 1)], "/") {
		end += 1 + len(name)
		if node[name] == nil {
			if err := tr.examine(path[:end]); err != nil {
				return err
			}
			node[strings.Clone(name)] = folder{}
			tr.folders++
		}
		node = node[name]
	}
	return nil
}

// forgetFolder makes discover look at a path afresh.
func (tr *Tracker) forgetFolder(path string) {
	node := tr.seen
	for name := range strings.SplitSeq(filepath.Dir(path)[1:], "/") {
		node = node[name]
	}
	delete(node, filepath.Base(path))
}

func (tr *Tracker) examine(dir string) error {
	if tr.rootOf(dir) == "" {
		return nil
	}
	if err := checkSearchable(dir); err != nil {
		return err
	}
	if isGitDir(dir) {
		tr.history.note(dir)
		if !isDotGit(dir) {
			tr.learnRepository(dir, dir, dir)
		}
	}
	own, common := gitDirsOf(dir)
	if own != "" {
		tr.learnRepository(dir, own, common)
	}
	if own != "" || dir == tr.places.Workspace {
		for _, r := range projectRules(tr.projectFiles) {
			tr.followLink(dir+r.path, r.scope, project)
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
	if path == filepath.Clean(path) { // most have no symlink, which one call shows
		fd, err := linux.Open(path, unix.O_PATH)
		if err == nil {
			unix.Close(fd)
		}
		if err == nil || errors.Is(err, unix.ENOENT) {
			return path
		}
	}
	resolved, _ := securejoin.SecureJoin("/", path)
	return resolved
}

func (tr *Tracker) learnRepository(top, own, common string) {
	tr.learnHooks(common+"/hooks", wholeFolder)
	for _, file := range []string{common + "/config", own + "/config.worktree"} {
		tr.followLink(file, oneFile, config)
		tr.learnSettings(top, file, 0)
	}
	for _, file := range tr.userGitFiles {
		tr.learnSettings(top, file, 0)
	}
}

// learnUserFiles guards the user's own git settings, which a repository of dotfiles holds.
func (tr *Tracker) learnUserFiles(env policy.Env) {
	base := tr.places.Home + "/.config"
	if filepath.IsAbs(env["XDG_CONFIG_HOME"]) {
		base = env["XDG_CONFIG_HOME"]
	}
	for _, file := range []string{"/etc/gitconfig", base + "/git/config", tr.places.Home + "/.gitconfig", env["GIT_CONFIG_GLOBAL"]} {
		if filepath.IsAbs(file) {
			tr.userGitFiles = append(tr.userGitFiles, file)
			tr.addRule(rule{path: realPath("/", file), kind: config})
			tr.learnSettings(tr.places.Workspace, file, 0)
		}
	}
}

// learnSettings guards what a settings file includes and the hooks that it names, under any condition.
func (tr *Tracker) learnSettings(top, path string, depth int) {
	file, _ := read(realPath("/", path))
	entries, _ := gitconfig.Parse(file.data())
	for _, entry := range entries {
		value := entry.Value
		if strings.HasPrefix(value, "~/") {
			value = tr.places.Home + value[1:]
		}
		switch {
		case entry.Key == "core.hookspath" && value != "":
			tr.learnHooksPath(top, value)
		case entry.IsInclude() && depth < maxIncludeDepth:
			if included := realPath(filepath.Dir(path), value); included != realPath("/", path) {
				tr.addRule(rule{path: included, kind: config})
				tr.learnSettings(top, included, depth+1)
			}
		}
	}
}

func (tr *Tracker) learnHooksPath(top, value string) {
	dirs := []string{filepath.Clean(value)}
	if filepath.Base(dirs[0]) == "_" { // husky's stubs run the scripts one level up
		dirs = append(dirs, filepath.Dir(dirs[0]))
	}
	for _, dir := range dirs {
		// In a folder made for them, hooks call the other files in it. Any other folder also holds ordinary files.
		reach := hooksInFolder
		if lower := strings.ToLower(dir); strings.Contains(lower, "hook") || strings.Contains(lower, "husky") {
			reach = wholeFolder
		}
		if !filepath.IsAbs(dir) {
			if dir != "." && filepath.IsLocal(dir) { // each work tree has its own, and a run can add one anywhere
				tr.addRule(rule{"/" + dir, true, hooksInFolder, hook})
			}
			dir = filepath.Join(top, dir)
		}
		tr.addRule(rule{path: dir, scope: reach, kind: hook})
		tr.learnHooks(dir, reach)
	}
}

// learnHooks guards the files that a hooks folder, or a hook in it, is a symlink to.
func (tr *Tracker) learnHooks(dir string, reach scope) {
	tr.followLink(dir, reach, hook)
	if info, err := os.Stat(dir); err != nil || !info.IsDir() {
		return
	}
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		if entry.Type() == os.ModeSymlink && protect.IsHookName(entry.Name()) {
			tr.followLink(dir+"/"+entry.Name(), oneFile, hook)
		}
	}
}

// dependsOnLocation reports whether a git directory has symlinked hooks or included settings. After a move
// their relative paths would lead to other files, which nobody has judged.
func dependsOnLocation(dir string) (hasLinks bool) {
	file, _ := read(dir + "/config")
	entries, _ := gitconfig.Parse(file.data())
	_ = walk(dir+"/hooks", func(_ string, link bool) error {
		hasLinks = hasLinks || link
		return nil
	})
	return hasLinks || file != nil && file.Link || slices.ContainsFunc(entries, gitconfig.Entry.IsInclude)
}

func (tr *Tracker) followLink(path string, reach scope, kind kind) {
	if target := realPath("/", path); target != path && !protect.IsVendored(target) {
		tr.addRule(rule{path: target, scope: reach, kind: kind})
	}
}

func (tr *Tracker) addRule(r rule) {
	if !r.anywhere && tr.rootOf(r.path) == "" {
		return
	}
	if r.path = strings.ToLower(r.path); !slices.Contains(tr.rules, r) {
		tr.rules = append(tr.rules, r)
	}
}
