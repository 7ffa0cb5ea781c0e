//go:build e2e && vm

package e2e

import "testing"

// The floor, name rules and undo, with the project on another disk than the journal. On btrfs part
// of it is a subvolume, whose files have a device number of their own.
func TestVMProjectOn(t *testing.T) {
	requireVM(t)
	t.Parallel()
	for filesystem, makeFolder := range map[string]string{"btrfs": "btrfs subvolume create", "xfs": "mkdir"} {
		t.Run(filesystem, func(t *testing.T) {
			t.Parallel()
			f := New(t)
			f.Root("sh", "-ec", `disk=/var/tmp/$0.img; truncate -s 300M $disk; mkfs.$1 -q $disk; mount --mkdir -o loop $disk /srv/$0; chown $0 /srv/$0`,
				f.Name, filesystem).OK()
			f.Dir = "/srv/" + f.Name
			f.Shell("cp -a ~/project . && " + makeFolder + " project/sub").OK()
			f.Dir += "/project"
			f.Write(".env", "secret\n")
			f.Write("sub/.env", "secret\n")
			f.Write("sub/unsaved", "unsaved work\n")

			f.Sandboxed("dev", `cat .env sub/.env sub/unsaved; cp --reflink=always README.md copy && echo changed >sub/unsaved && rm README.md`).
				OK().Prints("^unsaved work$").Omits("^secret$")
			f.Run("ack-run", "undo", "--yes").OK()
			const check = "git fsck && git diff --exit-code && test ! -e copy && cat sub/unsaved"
			f.Shell(check).OK().Prints("^unsaved work$")

			f.Sandboxed("blank", "cd / && find /srv -mindepth 3 -delete").Exits(137).Warns("is back")
			f.Shell(check).OK().Prints("^unsaved work$")
		})
	}
}
