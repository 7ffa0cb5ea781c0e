package held

import (
	"path/filepath"
	"slices"
	"strings"

	"ack-run/policy"
)

// kind says how a file can make a program run outside.
type kind int

const (
	ordinary kind = iota
	// project files are run by a harness or an editor. They change in place, and are put back at exit.
	project
	// The rest are git's, which the user may run at any moment: what is held never stands in their place.
	hook
	config
	pointer   // a .git file, or a symlink in a git directory
	commonDir // a linked worktree's way to its repository
)

type scope int

const (
	oneFile scope = iota
	wholeFolder
	hooksInFolder // the files that have a hook's name
)

// rule marks files. Paths are compared in lower case, since some file systems ignore case.
type rule struct {
	path     string // starts with a slash
	anywhere bool   // path is the end of a path, not a whole one
	scope    scope
	kind     kind
}

// What harnesses and editors run, or take commands from, on opening a folder.
var (
	projectFiles = []string{
		".mcp.json", ".envrc", "bunfig.toml", "opencode.json", "opencode.jsonc",
		".claude/settings.json", ".claude/settings.local.json",
		".codex/config.toml", ".codex/hooks.json", ".gemini/settings.json", ".gemini/.env", ".opencode/package.json",
		".agents/hooks.json", ".agents/mcp_config.json", ".cursor/mcp.json", ".cursor/hooks.json",
		".vscode/tasks.json", ".vscode/settings.json", ".vscode/mcp.json", ".zed/settings.json",
	}
	projectFolders = []string{
		".personas", ".omp", ".claude/hooks", ".codex/hooks", ".codex/rules", ".gemini/hooks", ".gemini/extensions",
		".cursor/hooks", ".opencode/plugin", ".opencode/plugins", ".opencode/tool", ".opencode/tools",
	}
)

// hookNames are those of githooks(5).
var hookNames = []string{
	"applypatch-msg", "pre-applypatch", "post-applypatch", "pre-commit", "pre-merge-commit", "prepare-commit-msg",
	"commit-msg", "post-commit", "pre-rebase", "post-checkout", "post-merge", "pre-push", "pre-receive", "update",
	"proc-receive", "post-receive", "post-update", "reference-transaction", "push-to-checkout", "pre-auto-gc",
	"post-rewrite", "sendemail-validate", "fsmonitor-watchman", "post-index-change",
	"p4-changelist", "p4-prepare-changelist", "p4-post-changelist", "p4-pre-submit",
}

func projectRules() []rule {
	var rules []rule
	for _, name := range projectFiles {
		rules = append(rules, rule{"/" + name, true, oneFile, project})
	}
	for _, name := range projectFolders {
		rules = append(rules, rule{"/" + name, true, wholeFolder, project})
	}
	return rules
}

func (r *rule) is(path, pattern string) bool {
	return path == pattern || r.anywhere && strings.HasSuffix(path, pattern)
}

func (r *rule) marks(path string) bool {
	switch r.scope {
	case oneFile:
		return r.is(path, r.path)
	case hooksInFolder:
		last := strings.LastIndexByte(path, '/')
		return last >= 0 && r.is(path[:last], r.path) && slices.Contains(hookNames, path[last+1:])
	default:
		before, after, found := strings.Cut(path, r.path)
		for found && r.anywhere && !strings.HasPrefix(after, "/") {
			before, after, found = strings.Cut(after, r.path)
		}
		return found && (r.anywhere || before == "") && strings.HasPrefix(after, "/")
	}
}

// leadsThrough reports whether the way to a marked file can pass through path.
func (r *rule) leadsThrough(path string) bool {
	for way := r.path; way != ""; way = way[:strings.LastIndexByte(way, '/')] {
		if r.is(path, way) {
			return true
		}
	}
	return r.marks(path)
}

// isVendored reports whether a path lies among installed packages, which nobody opens as a project.
func isVendored(path string) bool {
	return strings.Contains(path, "/node_modules/") || strings.Contains(path, "/site-packages/")
}

// byRule returns the strongest kind among the rules that match.
func (g *Guard) byRule(path string, match func(*rule, string) bool) kind {
	whole := strings.ToLower(path)
	end := whole // the folders above the workspace have no say
	if rest, ok := policy.Below(path, g.places.Workspace); ok && len(whole) == len(path) {
		end = whole[len(whole)-len(rest)-min(len(rest), 1):]
	}
	skipProject := isVendored(end) || slices.ContainsFunc(g.histories, func(dir string) bool { return policy.Within(path, dir) })
	found, hasDotName := ordinary, strings.Contains(end, "/.")
	for i := range g.rules {
		r, subject := &g.rules[i], whole
		if r.anywhere && !hasDotName && r.path[1] == '.' {
			continue // most rules, for most paths
		} else if r.anywhere {
			subject = end
		}
		if r.kind > found && (r.kind != project || !skipProject) && match(r, subject) {
			found = r.kind
		}
	}
	return found
}

// kindOf classifies a file, given a way to tell a git directory.
func (g *Guard) kindOf(path string, isGitDir func(string) bool) kind {
	switch strings.ToLower(filepath.Base(path)) {
	case ".git":
		return pointer
	case "commondir":
		return commonDir
	case "config.worktree":
		return config
	case "config":
		if isGitDir(filepath.Dir(path)) {
			return config
		}
	case "git-rebase-todo", "strategy", "opts":
		if g.isPlan(path) {
			return project
		}
	}
	if !strings.HasSuffix(path, ".sample") && inHooks(filepath.Dir(path), isGitDir) {
		return hook
	}
	return g.byRule(path, (*rule).marks)
}

// kindOfWay classifies a folder or symlink by the files that could be reached through it.
func (g *Guard) kindOfWay(path string) kind {
	if inHooks(path, isGitDir) {
		return hook
	}
	return g.kindOfLink(path, g.kindOf(path, isGitDir))
}

// kindOfLink adds what a symlink could lead to, to the kind that a file at its path has.
func (g *Guard) kindOfLink(path string, asFile kind) kind {
	found := max(asFile, g.byRule(path, (*rule).leadsThrough))
	if found == ordinary && g.inGitData(path) { // it could stand for a submodule's or a worktree's git directory
		return pointer
	}
	return found
}

func (g *Guard) inGitData(path string) bool {
	return strings.Contains(strings.ToLower(path), "/.git/") ||
		slices.ContainsFunc(g.places.GitDirs, func(dir string) bool { return policy.Within(filepath.Dir(path), dir) })
}

// inHooks reports whether dir is, or lies in, the hooks folder of a git directory.
func inHooks(dir string, isGitDir func(string) bool) bool {
	for last := strings.LastIndexByte(dir, '/'); last > 0; last = strings.LastIndexByte(dir, '/') {
		if strings.EqualFold(dir[last+1:], "hooks") && isGitDir(dir[:last]) {
			return true
		}
		dir = dir[:last]
	}
	return false
}

// isGitDir reports whether git could take settings and hooks from dir. Any name will do for that, and
// HEAD may lie elsewhere.
func isGitDir(dir string) bool {
	return isDotGit(dir) || exists(dir+"/objects") && exists(dir+"/refs")
}

func isDotGit(path string) bool { return strings.EqualFold(filepath.Base(path), ".git") }

// completesGitDir reports whether a new entry at path turns its folder into a git directory.
func completesGitDir(path string) bool {
	dir, name := filepath.Dir(path), filepath.Base(path)
	completes := strings.EqualFold(name, "objects") && exists(dir+"/refs") || strings.EqualFold(name, "refs") && exists(dir+"/objects")
	return completes && !isGitDir(dir)
}

// isSensitive reports whether a file's kind can depend on a change that another thread is making.
func isSensitive(path string) bool {
	switch strings.ToLower(filepath.Base(path)) {
	case "config", "objects", "refs", "hooks":
		return true
	}
	return inHooks(filepath.Dir(path), func(string) bool { return true })
}
