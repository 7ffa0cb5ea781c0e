package overlay

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"ack-run/policy"
)

// checkRootNames refuses a file in root's folder that looks like policy and would not be read. Root
// believes that it is enforced, and only the restricted user would see a warning.
func checkRootNames(dir string) error {
	for _, folder := range []struct {
		name       string
		isMisnamed func(name string) bool
		fix        string
	}{
		{"", isMisnamedAtTop, "policy.json, or to policy.d/NAME.json or habits/NAME.md"},
		{"policy.d", func(name string) bool { return !strings.EqualFold(filepath.Ext(name), ".json") }, "policy.d/NAME.json"},
		{"habits", isMisnamedHabit, "habits/NAME.md"},
	} {
		entries, _ := os.ReadDir(filepath.Join(dir, folder.name)) // reading the policy itself reports a folder that it cannot use
		for _, entry := range entries {
			isScript := folder.name == "habits" && isFolderOrProgram(entry) // a habit's check may run it
			if name := entry.Name(); !isSetAside(name) && !isScript && folder.isMisnamed(name) {
				return &policy.HintError{
					Err: fmt.Errorf("%q would not be read", filepath.Join(dir, folder.name, name)),
					Fix: "have root rename it to " + folder.fix + `, or add ".disabled" to its name`,
				}
			}
		}
	}
	return nil
}

func isMisnamedAtTop(name string) bool {
	lower := strings.ToLower(name)
	return !slices.Contains([]string{"policy.json", "policy.d", "habits"}, name) && filepath.Ext(lower) != ".env" &&
		(strings.HasPrefix(lower, "polic") || strings.HasPrefix(lower, "habit") || endsLikeSettings(lower))
}

func endsLikeSettings(lower string) bool {
	return slices.Contains([]string{".json", ".jsonc", ".json5", ".yaml", ".yml", ".toml", ".conf", ".d"}, filepath.Ext(lower))
}

func isMisnamedHabit(name string) bool {
	return slices.Contains([]string{".markdown", ".txt", ""}, filepath.Ext(strings.ToLower(name)))
}

func isFolderOrProgram(entry os.DirEntry) bool {
	info, err := entry.Info()
	return err == nil && (info.IsDir() || info.Mode()&0o111 != 0)
}

// isSetAside recognises notes, and the copies that editors, package managers and people keep beside a file.
func isSetAside(name string) bool {
	lower := strings.ToLower(name)
	isNote := (strings.HasPrefix(lower, "readme") || strings.HasPrefix(lower, "license")) && !endsLikeSettings(lower)
	if isNote || strings.HasSuffix(lower, "~") || lower[0] == '.' || lower[0] == '#' {
		return true
	}
	_, endings, _ := strings.Cut(lower, ".")
	return slices.ContainsFunc(strings.FieldsFunc(endings, func(r rune) bool { return r == '.' || r == '-' || r == '_' }), func(word string) bool {
		// A date marks a copy wherever it stands. A short number before the format is a version, as in team-1.2.yaml.
		isCopyNumber := strings.Trim(word, "0123456789") == "" && (len(word) >= len("2026") || !endsLikeSettings(lower))
		return isCopyNumber || slices.Contains([]string{
			"disabled", "off", "bak", "backup", "old", "orig", "save", "tmp", "new", "example", "sample", "dist", "schema",
			"dpkg", "ucf", "rpmnew", "rpmsave", "rpmorig", "pacnew", "pacsave",
		}, word)
	})
}
