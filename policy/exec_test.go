package policy

import (
	"path"
	"strings"
	"testing"

	"ack-run/policy/command"
)

func typedExec(t testing.TB, line string) Exec {
	t.Helper()
	argv, err := command.Split(line)
	if err != nil {
		t.Fatal(err)
	}
	program := path.Join("/usr/bin", argv[0])
	if strings.Contains(argv[0], "/") {
		program = abs(argv[0])
	}
	return Exec{Path: program, Argv: argv, Dir: work}
}

func TestFloorByWords(t *testing.T) {
	j := testJudge(t, "{}")
	for want, lines := range map[string][]string{
		"the root folder": {
			"rm -rf /", "rm -fr //", "rm -r --no-preserve-root /.", "/bin/rm / -R", "rm --recur -- /tmp/..", "busybox rm -rf /",
			"rm -rf /proc/self/root/", "rm -rf ../../../..", "find / -delete", "sudo rm -rf /", "env -i A=b rm -rf /",
		},
		"a system folder": {"rm -rf /bin /boot", "rm -rf /usr/local", "rm -rf /etc/", "rm -rf /var/lib", "rm -rf /home"},
		"the home":        {"rm -rf /home/u", "rm -rf build /home/u/", "rm -rf .."},
		"the workspace": {
			"rm -rf .", "rm -rf ../project", "rm -rf src/..", "rm -rf /proc/self/cwd/", "find -delete", "find . -mindepth 1 -delete",
			"node /usr/bin/rimraf /home/u/project",
		},
		"git directory": {"rm -rf .git", "rm -r ./.git/", "rm -rf .env .git .github", "rm -rf src . .. .git", "find .git -depth -delete"},
		"object store":  {"rm -rf .git/objects", "rm -r .git/objects/0a .git/objects/info .git/objects/pack"},
		"a disk": {
			"mkfs.ext4 /dev/sda1", "mkfs -t xfs /dev/nvme0n1", "dd if=/dev/zero of=/dev/vda", "wipefs -af /dev/sda", "shred -n 1 /dev/sdb",
			"parted /dev/sda mklabel gpt", "sgdisk -Z /dev/sda", "mkswap /dev/mapper/x", "cryptsetup luksFormat /dev/sda",
		},
		"shutting down": {"shutdown -h now", "/sbin/reboot", "sudo poweroff", "systemctl --force reboot", "init 0"},
		"": {
			"rm -rf node_modules build", "rm -rf ./~", "rm -rf '~'", "rm -rf ''", "rm -rf src docs", "rm -rf /tmp/x /tmp", "rm -rf clone/.git",
			"rm -rf out/a out/. out/.#a out/.. out/.b", "rm -rf out/../ out/./", "env -C out rm -rf a . .. .b",
			"rm -rf objects pack clone/.git/objects .git/objects/tmp_objdir-a",
			"rm -rf .git/rebase-merge", "rm /etc/hosts", "rm -f /", "rm -f -- -r /", "rm -rf /var/lib/apt/lists/x", "rm --help -r /",
			"echo rm -rf /", "git rm -rf .", "git gc", "find . -name '*.o' -delete", "find / -print", "find build -delete", "env -C build rm -rf .",
			"mkfs.ext4 disk.img", "dd if=/dev/sda of=x", "dd if=x of=/dev/null", "dd of=/dev/stdout", "fdisk -l /dev/sda", "wipefs /dev/sda",
			"parted /dev/sda print", "./shutdown", "sh bin/shutdown.sh", "sh reboot", "shutdown --help", "systemctl status reboot", "git init", "npm init",
		},
	} {
		for _, line := range lines {
			no := j.Exec(typedExec(t, line))
			if expect(t, line, no, want); no != nil && !no.Floor {
				t.Errorf("%s: not refused by the floor", line)
			}
		}
	}
}

func TestAnchorsAndTrees(t *testing.T) {
	j := testJudge(t, persona(`{'paths':{'allow':['./','~/data']}}`), func(p *Plan) {
		p.Places.Workspace = "/srv/a/app"
		p.Places.GitDirs = []string{"/srv/b/.git/worktrees/app", "/srv/b/.git"}
	})
	for path, want := range map[string]Anchor{
		"/srv/a": AnchorAncestor, "/srv/b": AnchorAncestor, "/srv/b/.git": AnchorGitDir, "/srv/b/.git/worktrees/app": AnchorGitDir,
		"/srv/b/.git/worktrees/old": "", "/srv/a/app/src": "", "/srv/a/ap": "", home + "/data": "",
	} {
		if got := j.Anchor(path); got != want {
			t.Errorf("Anchor(%q) = %q, want %q", path, got, want)
		}
	}
	for path, want := range map[string]string{
		"/usr/bin/ls": "/usr", "/etc/hosts": "/etc", home + "/x": home, "/tmp/x": "", "/srv/a/app/x": "", home + "/data/x": "",
	} {
		if got := j.ProtectedTree(path); got != want {
			t.Errorf("ProtectedTree(%q) = %q, want %q", path, got, want)
		}
	}
}

func TestCommandRefusalsNameTheirLayer(t *testing.T) {
	j := testJudge(t, `{'root':{'commands':{'deny':['curl']}},'persona':{'commands':{'deny':['git push --force']}}}`)
	for line, want := range map[string]string{
		"git push":                         "",
		"git push -f 'a\x1b'":              `refused to run "git push -f 'a\x1b'": commands.deny "git push --force" of persona test.`,
		"curl " + strings.Repeat("x", 999): `xx...": commands.deny "curl" of /etc/ack-run/policy.json`,
	} {
		expect(t, line, j.Exec(typedExec(t, line)), want)
	}
}

func TestWithoutBashOnlyHelpersStart(t *testing.T) {
	j := testJudge(t, persona(`{'tools':{'deny':['Bash']},'commands':{'deny':['git push']}}`), func(p *Plan) {
		p.Adapted = true
		p.Command = Command{Path: "/usr/bin/gemini", Args: []string{"gemini", "-p", "x"}}
		p.Helpers = []Helper{{Program: "git"}, {Program: "npx", Args: []string{"server"}, Tree: true}}
	})
	const refused = "the tool bash is denied"
	for _, test := range []struct {
		line                string
		byHarness, inHelper bool
		want                string
	}{
		{line: "gemini -p x"},
		{line: "node /usr/bin/gemini -p x", byHarness: true},
		{line: "git status", byHarness: true},
		{line: "env node /usr/bin/npx server", byHarness: true},
		{line: "sh -c server", inHelper: true},
		{line: SelfPath + " hook"},
		{line: "git status", want: refused},
		{line: "git push", byHarness: true, want: "commands.deny"},
		{line: "npx other", byHarness: true, want: refused},
		{line: "bash -c git", byHarness: true, want: refused},
		{line: "gemini -p y", byHarness: true, want: refused},
		{line: "python3 git", byHarness: true, want: refused},
	} {
		e := typedExec(t, test.line)
		e.ByHarness, e.InHelper = test.byHarness, test.inHelper
		expect(t, test.line, j.Exec(e), test.want)
		if got := j.StartsHelperTree(e); got != strings.HasSuffix(test.line, "npx server") {
			t.Errorf("%s: StartsHelperTree = %v", test.line, got)
		}
	}
}

func BenchmarkExec(b *testing.B) {
	j := testJudge(b, persona(`{'commands':{'deny':['git push --force','terraform apply']}}`))
	for _, line := range []string{"cc -O2 -c a.c -o a.o", "git -C x commit -am text"} {
		e := typedExec(b, line)
		b.Run(line, func(b *testing.B) {
			for b.Loop() {
				_ = j.Exec(e)
			}
		})
	}
}
