package held

import (
	"bytes"
	"path/filepath"
	"slices"
	"strings"

	"ack-run/overlay/gitconfig"
)

// An unfinished rebase or cherry-pick leaves its plan in the git directory, and `--continue` carries
// that out. The plan changes in place, so that it works inside. What is put back at exit is the same
// plan without the programs that the run added, which leaves the user a rebase to finish.
const (
	rebaseTodo     = "/rebase-merge/git-rebase-todo"
	rebaseStrategy = "/rebase-merge/strategy"
	pickOptions    = "/sequencer/opts"
)

func (g *Guard) isPlan(path string) bool {
	path = strings.ToLower(path)
	return (strings.HasSuffix(path, rebaseTodo) || strings.HasSuffix(path, rebaseStrategy) || strings.HasSuffix(path, pickOptions)) &&
		g.inGitData(path)
}

func isPlanFolder(path string) bool {
	name := strings.ToLower(filepath.Base(path))
	return name == "rebase-merge" || name == "sequencer"
}

// disarmed returns a plan without the programs that the user's own version does not name. A merge
// strategy is the name of a program, and one with a slash is found in the project.
func disarmed(path string, plan, users *content) *content {
	var data []byte
	switch path = strings.ToLower(path); {
	case same(plan, users):
		return plan
	case strings.HasSuffix(path, rebaseStrategy):
		if data = plan.Data; bytes.ContainsRune(data, '/') {
			data = []byte("ort\n")
		}
	case strings.HasSuffix(path, pickOptions):
		if entries, err := gitconfig.Parse(plan.Data); err == nil {
			data = gitconfig.Without(plan.Data, slices.DeleteFunc(entries, func(e gitconfig.Entry) bool {
				return e.Key != "options.strategy" || !strings.Contains(e.Value, "/")
			}))
		}
	default:
		known := map[string]bool{}
		for line := range strings.Lines(string(users.data())) {
			known[line] = true
		}
		for line := range strings.Lines(string(plan.Data)) {
			command := strings.TrimSpace(line)
			if known[line] || !strings.HasPrefix(command, "x") && !strings.HasPrefix(command, "exec") {
				data = append(data, line...)
			}
		}
	}
	return plan.with(data)
}
