package view

import (
	"fmt"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"ack-run/policy"
)

// warnOfMissingGitData names the parts of the repository that lie out of view, without which git fails with an
// error that does not name the cause. They are not shown unasked, as an earlier run may have written the pointers.
func (b *builder) warnOfMissingGitData() {
	warn := func(flag, dir string) {
		if !b.isShown(dir) && !b.isOffLimits(dir) {
			b.plan.Warnings = append(b.plan.Warnings, fmt.Sprintf("git needs %q, which the run does not see. If that belongs to this project, add %s %s",
				dir, flag, policy.Printable(policy.ShellWords(policy.EscapePath(dir)))))
		}
	}
	dirs, dotGit := b.places.GitDirs, b.places.Workspace+"/.git"
	if len(dirs) == 0 {
		found, err := b.resolve(dotGit)
		if err != nil {
			return
		}
		dir := found.path
		if !found.is(unix.S_IFDIR) {
			dir = b.follow(b.places.Workspace, dotGit, "gitdir: ")
		}
		if dir != "" && b.exists(dir+"/HEAD") {
			warn("--allow-path", dir)
		}
		return
	}
	objects := dirs[len(dirs)-1] + "/objects"
	alternates, _ := readSmall(objects + "/info/alternates")
	if first, _, _ := strings.Cut(string(alternates), "\n"); first != "" {
		if found, err := b.resolve(from(objects, first)); err == nil && filepath.Base(found.path) == "objects" {
			warn("--allow-read", found.path)
		}
	}
}
