package changes

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"os"
	"path"
	"slices"
	"strings"
	"time"

	"ack-run/policy"
	"ack-run/supervisor/hostgit"
	"ack-run/supervisor/undo"
)

// isTracked asks git once for the files in the workspace's index. Without an answer, none is tracked.
func (r *Run) isTracked(name string) bool {
	if r.tracked != nil {
		return r.tracked[name]
	}
	r.tracked = map[string]bool{}
	program := hostgit.Find(os.Getenv("PATH"), func(file string) bool {
		return policy.Within(file, r.places.Workspace) || policy.Within(file, r.places.Home)
	})
	if program != "" && len(r.places.GitDirs) > 0 {
		ctx, cancel := context.WithTimeout(context.Background(), 10*time.Second)
		defer cancel()
		names, _ := hostgit.Command(ctx, program, r.places.GitDirs[0], "ls-files", "--full-name", "-z", ":/").Output()
		for file := range strings.SplitSeq(string(names), "\x00") {
			r.tracked[file] = true
		}
	}
	return r.tracked[name]
}

// gitFile is the text of one of git's own files, before and after.
type gitFile struct{ before, after string }

// describeGit puts the changes to each repository's own files into words. It reads only the journal's
// versions of them, so it tells what the steps did, whatever has happened to the repository since.
func (r *Run) describeGit(changes []*netChange) (lines []string) {
	repositories := map[string]map[string]gitFile{}
	for _, change := range changes {
		repository, name := r.splitGitPath(change.path)
		if repositories[repository] == nil {
			repositories[repository] = map[string]gitFile{}
		}
		if !isMeaningful(name) {
			continue
		}
		before, after, err := readBoth(change.before, change.after)
		if err != nil {
			name, before, after = path.Join(unreadable, name), nil, []byte(unreadable)
		} else if change.from != "" {
			_, oldName := r.splitGitPath(change.from)
			repositories[repository][oldName], before = gitFile{before: string(before)}, nil
		}
		repositories[repository][name] = gitFile{string(before), string(after)}
	}
	for _, repository := range slices.Sorted(maps.Keys(repositories)) {
		for _, line := range describeRepository(repositories[repository]) {
			if repository != "" {
				line = "in " + repository + ": " + line
			}
			lines = append(lines, line)
		}
	}
	return lines
}

// describeDeletedObjects leaves out those that came back, and those that git removed, as it keeps what it needs.
func describeDeletedObjects(edits []undo.Edit) []string {
	gone := map[string]bool{}
	for _, edit := range edits {
		if delete(gone, edit.Path); edit.DeletesObjects() {
			gone[edit.Path] = true
		}
	}
	if len(gone) == 0 {
		return nil
	}
	return []string{fmt.Sprintf("%d of its object files and packs deleted; `git fsck` tells whether history is lost", len(gone))}
}

// unreadable goes before the name of a file whose versions are not kept.
const unreadable = "?"

// splitGitPath names the workspace's own repository "".
func (r *Run) splitGitPath(file string) (repository, name string) {
	for _, dir := range r.places.GitDirs {
		if rest, inside := policy.Below(file, dir); inside {
			return "", rest
		}
	}
	folder, name, _ := strings.Cut(file+"/", "/.git/")
	return r.name(folder), strings.TrimSuffix(name, "/")
}

func isMeaningful(name string) bool {
	first, _, _ := strings.Cut(name, "/")
	return slices.Contains([]string{"HEAD", "refs", "logs", "packed-refs", "reftable", "config", "hooks", "info"}, first) &&
		!strings.HasSuffix(name, ".sample") && !strings.HasSuffix(name, ".lock") && name != "info/refs"
}

// describeRepository takes the changed files by their names in the git directory.
func describeRepository(files map[string]gitFile) (lines []string) {
	switch head := files["HEAD"]; {
	case head.before == "" && head.after != "":
		return []string{"the repository was created"}
	case head.before != "" && head.after == "":
		return []string{"the repository was deleted"}
	case head.before != head.after:
		lines = append(lines, fmt.Sprintf("switched from %s to %s", describeHead(head.before), describeHead(head.after)))
	}
	lines = slices.Concat(lines, describeCommits(files["logs/HEAD"]), describeRefs(files), describeStashes(files["logs/refs/stash"]))
	for _, name := range slices.Sorted(maps.Keys(files)) {
		switch first, rest, _ := strings.Cut(name, "/"); {
		case files[name].before == files[name].after:
		case first == unreadable:
			lines = append(lines, rest+" changed")
		case first == "config", first == "hooks", first == "info", name == "reftable/tables.list":
			lines = append(lines, name+" changed")
		}
	}
	return lines
}

func describeHead(text string) string {
	if branch, attached := strings.CutPrefix(strings.TrimSpace(text), "ref: "); attached {
		return strings.TrimPrefix(branch, "refs/heads/")
	}
	return short(text)
}

func short(id string) string { return id[:min(len(id), 7)] }

// reflogEntry is a line of a reflog: "OLD NEW WHO WHEN\tMESSAGE".
type reflogEntry struct{ old, id, message string }

// entriesOnlyIn lists the entries of a reflog that another version lacks. Dropping a stash rewrites the
// old id of the next one, so that is not compared.
func entriesOnlyIn(log, other string) (entries []reflogEntry) {
	known := map[string]int{}
	for line := range strings.Lines(other) {
		_, rest, _ := strings.Cut(line, " ")
		known[rest]++
	}
	for line := range strings.Lines(log) {
		old, rest, _ := strings.Cut(line, " ")
		if known[rest]--; known[rest] < 0 {
			id, _, _ := strings.Cut(rest, " ")
			_, message, _ := strings.Cut(rest, "\t")
			entries = append(entries, reflogEntry{old, id, strings.TrimSpace(message)})
		}
	}
	return entries
}

func describeCommits(log gitFile) (lines []string) {
	for _, entry := range entriesOnlyIn(log.after, log.before) {
		action, subject, _ := strings.Cut(entry.message, ": ")
		switch verb, _, _ := strings.Cut(action, " "); {
		case verb == "commit", verb == "cherry-pick", verb == "revert", verb == "am":
			lines = append(lines, fmt.Sprintf("%s %s %q", strings.TrimSuffix(action, " (initial)"), short(entry.id), subject))
		case verb == "merge", verb == "pull" && !strings.HasSuffix(action, ")"), strings.HasSuffix(action, "(finish)"):
			lines = append(lines, fmt.Sprintf("%s, giving %s", strings.TrimSuffix(action, " (finish)"), short(entry.id)))
		}
	}
	return lines
}

func describeStashes(log gitFile) (lines []string) {
	for _, entry := range entriesOnlyIn(log.after, log.before) {
		lines = append(lines, fmt.Sprintf("stash %s made: %q", short(entry.id), entry.message))
	}
	for _, entry := range entriesOnlyIn(log.before, log.after) {
		lines = append(lines, fmt.Sprintf("stash %s dropped: %q", short(entry.id), entry.message))
	}
	return lines
}

// describeRefs tells of branches and tags. A ref's own file outranks its line in packed-refs.
func describeRefs(files map[string]gitFile) (lines []string) {
	before, after := undo.PackedRefIDs(files["packed-refs"].before), undo.PackedRefIDs(files["packed-refs"].after)
	for name, file := range files {
		if strings.HasPrefix(name, "refs/") {
			before[name] = cmp.Or(strings.TrimSpace(file.before), before[name], firstOldID(files["logs/"+name]))
			after[name] = cmp.Or(strings.TrimSpace(file.after), after[name])
		}
	}
	names := slices.AppendSeq(slices.Collect(maps.Keys(before)), maps.Keys(after))
	slices.Sort(names)
	for _, name := range slices.Compact(names) {
		switch old, now := before[name], after[name]; {
		case old == now, name == "refs/stash", strings.HasPrefix(cmp.Or(now, old), "ref: "):
		case old == "":
			lines = append(lines, fmt.Sprintf("%s created at %s", describeRef(name), short(now)))
		case now == "":
			lines = append(lines, fmt.Sprintf("%s deleted; it was at %s", describeRef(name), short(old)))
		default:
			lines = append(lines, fmt.Sprintf("%s moved from %s to %s", describeRef(name), short(old), short(now)))
		}
	}
	return lines
}

// firstOldID is where a ref was before its log grew, which tells of a ref that was only in packed-refs.
func firstOldID(log gitFile) string {
	if entries := entriesOnlyIn(log.after, log.before); len(entries) > 0 && strings.Trim(entries[0].old, "0") != "" {
		return entries[0].old
	}
	return ""
}

func describeRef(name string) string {
	for prefix, sort := range map[string]string{"refs/heads/": "branch ", "refs/tags/": "tag ", "refs/remotes/": "remote branch "} {
		if rest, found := strings.CutPrefix(name, prefix); found {
			return sort + rest
		}
	}
	return name
}
