package protect

import (
	"slices"
	"strings"
)

// ProjectFiles names what a program runs, or takes commands from, when it opens a project.
// The paths are relative to any folder of the project.
type ProjectFiles struct {
	Files   []string
	Folders []string // with everything below them

	// HarmlessKeys are the top-level keys of a settings.json that run nothing. A final "*" matches any rest.
	HarmlessKeys []string
}

// Common returns the files of ack-run itself, of editors, direnv, Mercurial and Jujutsu, and those that several harnesses
// share. Each harness's adapter lists its own.
func Common() ProjectFiles {
	return ProjectFiles{
		Files: []string{
			".mcp.json", ".envrc", ".cursor/mcp.json", ".cursor/hooks.json",
			".vscode/tasks.json", ".vscode/settings.json", ".vscode/mcp.json", ".zed/settings.json",
			".hg/hgrc", ".hg/hgrc-not-shared", ".jj/repo/config.toml", ".jj/workspace-config.toml",
		},
		Folders:      []string{".personas", ".cursor/hooks"},
		HarmlessKeys: []string{"$schema", "theme", "editor.*", "files.*", "search.*", "explorer.*", "workbench.color*", "cSpell.words"},
	}
}

// With returns both lists together.
func (p ProjectFiles) With(other ProjectFiles) ProjectFiles {
	return ProjectFiles{
		Files: slices.Concat(p.Files, other.Files), Folders: slices.Concat(p.Folders, other.Folders),
		HarmlessKeys: slices.Concat(p.HarmlessKeys, other.HarmlessKeys),
	}
}

// IsHarmlessKey reports whether a top-level key of a settings.json is known to run nothing.
func (p ProjectFiles) IsHarmlessKey(key string) bool {
	return slices.ContainsFunc(p.HarmlessKeys, func(pattern string) bool {
		prefix, isPrefix := strings.CutSuffix(pattern, "*")
		return key == pattern || isPrefix && strings.HasPrefix(key, prefix)
	})
}

// IsVendored reports whether a path lies among installed packages, which nobody opens as a project.
func IsVendored(path string) bool {
	return strings.Contains(path, "/node_modules/") || strings.Contains(path, "/site-packages/")
}
