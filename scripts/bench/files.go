package main

import "fmt"

// copySources fills the folder "tree" with the first files of the Go toolchain's source tree.
func copySources(files int) string {
	return fmt.Sprintf(`mkdir tree; (cd /usr/local/go/src; find . -type f | LC_ALL=C sort | head -n %d | tar c -T -) | tar x -C tree
		chmod -R u+w tree; test $(find tree -type f | wc -l) = %[1]d`, files)
}

// newFolder starts a script whose every round needs an empty folder.
const newFolder = `cd "$(mktemp -d -p .)"; `

// shellWork prepares a project, and times a script under dev, natively, in Codex's sandbox and under the prototypes of the gate.
func (b *bench) shellWork(label string, target float64, prepare, script string) ([]line, error) {
	if err := b.prepare("shell", prepare); err != nil {
		return nil, err
	}
	times, err := b.interleave(b.inside("dev", "shell", script), b.inside(native, "shell", script), b.inside(codex, "shell", script),
		b.inside(minimal, "shell", script), b.inside(empty, "shell", script))
	if err != nil {
		return nil, err
	}
	return []line{
		ratio(label, times[0][0], native, times[1][0], target), ratio(label, times[0][0], codex, times[2][0], 0),
		limit(minimal, times[3][0], times[1][0]), limit(empty, times[4][0], times[1][0]),
	}, nil
}

// npmInstall keeps npm's cache in the project, where every contender may write.
func npmInstall(b *bench) ([]line, error) {
	return b.shellWork("npm install of 10,000 files, offline", 1.25, "cp -r /opt/test-tools/bench web",
		newFolder+"cp ../web/package*.json .; npm install --offline --cache ../web/cache --ignore-scripts --no-audit --no-fund --no-update-notifier >/dev/null")
}

func gitClone(b *bench) ([]line, error) {
	return b.shellWork("git clone of 4,000 files", 1.35,
		copySources(4000)+"; cd tree; git init -q; git add -f .; git -c maintenance.auto=false commit -qm Sources; git gc -q",
		newFolder+"git clone -q --no-hardlinks ../tree copy")
}

func untar(b *bench) ([]line, error) {
	return b.shellWork("tar x of 4,000 files", 1.6, copySources(4000)+"; tar cf tree.tar tree", newFolder+"tar xf ../tree.tar")
}

func copyThenDelete(b *bench) ([]line, error) {
	return b.shellWork("copy then delete 4,000 files", 2.2, copySources(4000), "cp -r tree copy; rm -r copy")
}

// parallelMake has as many processes as there are cores make files, each under a temporary name first.
func parallelMake(b *bench) ([]line, error) {
	const makefile = `packed := $(patsubst ../%,%.gz,$(shell find ../tree -type f))
all: $(packed)
$(packed): %.gz: ../%; @mkdir -p $(@D); gzip -c $< >$@.tmp; mv $@.tmp $@`
	return b.shellWork("make -j, which compresses 1,000 files", 0, copySources(1000)+"; echo '"+makefile+"' >Makefile",
		newFolder+"make -r -j $(nproc) -f ../Makefile")
}

// grep compares blank with dev, which masks .env files by name.
func grep(b *bench) ([]line, error) {
	if err := b.prepare("shell", copySources(11_000)); err != nil {
		return nil, err
	}
	const search = "grep -r no-such-needle tree || test $? = 1"
	twice := []string{"shell", search, search}
	times, err := b.interleave(b.inside(native, twice...), b.inside("blank", twice...), b.inside("dev", twice...), b.inside(codex, twice...), b.inside(empty, twice[:2]...))
	if err != nil {
		return nil, err
	}
	return []line{
		ratio("grep -r over 11,000 files", times[1][0], native, times[0][0], 1.1),
		limit(empty, times[4][0], times[0][0]),
		ratio("grep -r with a name rule, first time", times[2][0], native, times[0][0], 2),
		ratio("grep -r with a name rule, second time", times[2][1], native, times[0][1], 1.15),
		ratio("grep -r with a name rule, second time", times[2][1], codex, times[3][1], 0),
	}, nil
}

// gitReads begins as harnesses do, when nothing has been judged yet. git status only lists folders, and git grep lists none.
func gitReads(b *bench) ([]line, error) {
	if err := b.prepare("shell", copySources(11_000)+"; git add -f tree; git -c maintenance.auto=false commit -qm Sources"); err != nil {
		return nil, err
	}
	const status, search = "git status >/dev/null", "git grep no-such-needle || test $? = 1"
	work := []string{"shell", status, status, search, search}
	times, err := b.interleave(b.inside("dev", work...), b.inside(native, work...), b.inside(codex, work...))
	if err != nil {
		return nil, err
	}
	var lines []line
	for part, label := range []string{"git status in 11,000 files, first time", "git status, second time", "git grep, first time", "git grep, second time"} {
		lines = append(lines, ratio(label, times[0][part], native, times[1][part], 0), ratio(label, times[0][part], codex, times[2][part], 0))
	}
	return lines, nil
}
