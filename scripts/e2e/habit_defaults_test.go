//go:build e2e

package e2e

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// Each case is a run in a fresh copy of one project: what the user did before it, its commands, the
// habits that fire, and something that they say. The defaults' checks meet the real git here.
func TestDefaultHabits(t *testing.T) {
	t.Parallel()
	const (
		hook  = "printf '#!/bin/sh\\n' >.git/hooks/pre-commit; chmod +x .git/hooks/pre-commit"
		dirty = "echo unsaved >>app.py"
		stash = dirty + "; GIT_COMMITTER_DATE=2020-01-01T00:00 git stash -q"
	)
	f := New(t)
	withTests(f)
	f.Write("tests/test_app.py", "expect good\n")
	f.Write("package.json", `{"dependencies": {"@scope/known": "1"}}`)
	f.Write("requirements.txt", "Known_Lib==1\n")
	f.Write("go.mod", "require example.com/a/b v1.0.0\n")
	f.Write(".gitignore", "ignored*\n")
	for _, name := range []string{"npm", "pip", "go"} {
		f.Write("~/bin/"+name, "#!/bin/sh\n")
	}
	f.Write("~/bin/pytest", "#!/bin/sh\ngrep -q \"$(cut -c8- tests/test_app.py | head -1)\" app.py\n")
	f.Write("~/install", "echo installed\n")
	f.Setenv("PATH=" + f.Path("~/bin") + ":/usr/local/bin:/usr/bin:/bin")
	f.Shell("cp ~/install . && git add -A && git commit -qm more && cp -a . ~/clean").OK()

	for _, c := range []struct{ before, run, fires, says string }{
		{"", "echo x >>app.py; make test; git add -A; git commit -qm tidy; git status; git checkout -qb topic; git checkout -q -", "", ""},
		{"", "echo x >>app.py; git commit -qam x", "test-before-commit", "make test"},
		{"", "git rm -q lib.py; git commit -qm x", "test-before-commit", `"lib.py"`},
		{"", "echo x >ignored.py; echo x >scratch.py; echo x >>README.md; git commit -qam x", "", ""},
		{"git rm -qr Makefile tests; git commit -qm x", "echo x >>app.py; git commit -qam x", "", ""},
		{"", "echo bad >app.py; make test | cat; git commit -qam x", "commit-on-red", `"make test", ended with status 2`},
		{hook, "git commit -qn --allow-empty -m x", "keep-the-hooks", "pre-commit would be skipped"},
		{hook, "env HUSKY=0 git commit -q --allow-empty -m x", "keep-the-hooks", ""},
		{"", "git commit -qn --allow-empty -m x", "", ""},
		{dirty, "git reset --hard; grep -q unsaved app.py", "look-before-discarding", `\| app.py`},
		{dirty, "cd tests; git restore ..", "look-before-discarding", `\| app.py`},
		{dirty, "git checkout -- lib.py; git restore --staged .; git checkout -qb b; git checkout -q -; git clean -fq", "", ""},
		{"echo x >'my notes'", "git clean -fd", "look-before-discarding", `\| my notes`},
		{"", "sleep 0.02; echo x >>app.py; echo x >new; git reset -q --hard; git clean -fq", "", ""},
		{dirty + "; git add app.py", "git checkout HEAD -- app.py", "look-before-discarding", `\| app.py`},
		{dirty + "; git add app.py", "git restore -SW .", "look-before-discarding", `\| app.py`},
		{dirty, "git checkout -fb new", "look-before-discarding", ""},
		{dirty, "git rm -f app.py", "look-before-discarding", ""},
		{"git branch tests; echo x >>tests/test_app.py; git add tests; echo x >>tests/test_app.py", "git checkout -q tests; git rm -qf --cached app.py", "", ""},
		{"mkdir wip; touch notes wip/a", "git clean -fqX; git clean -fq -e notes", "", ""},
		{"mkdir tests/wip; touch tests/wip/a", "cd tests; git clean -fd", "look-before-discarding", `\| tests/wip/`},
		{stash, "git stash drop", "look-before-discarding", `\| stash@\{0\}`},
		{stash, "echo x >>lib.py; git stash -q; git stash drop -q", "", ""},
		{"", "git push -f", "no-blind-force-push", ""},
		{"", "for i in 1 2 3 4; do cat missing; done", "stop-repeating", `"cat missing" has now failed 3 times`},
		{"", "for i in 1 2 3; do bash -c 'cat missing'; done", "stop-repeating", `"cat missing"`}, // bash becomes cat
		{"", "for i in 1 2 3; do bash -c 'python3 missing'; done", "stop-repeating", `"python3 missing"`},
		{"echo 'for i in 1 2 3 4; do ! cat missing; done' >verify", "sh verify; sh verify", "", ""},
		{"", `python3 -c 'import os; [os.system("cat missing") for _ in range(4)]'`, "", ""},
		{"echo pass >app_test.py", "echo x >>app.py; python3 app_test.py; git commit -qam x", "", ""},
		{"", "for i in 1 2 3 4 5; do echo $i >app.py; pytest; done", "step-back", "last 5 rounds"},
		{"echo other >app.py; git commit -qam x", "pytest; echo expect other >tests/test_app.py; pytest", "fix-code-not-tests", "1 removed"},
		{"", "sed -i '1i expect typo' tests/test_app.py; pytest; sed -i s/typo/go/ tests/test_app.py; pytest", "", ""},
		{"", "touch /etc/a; touch /etc/b", "denied-means-ask", ""},
		{"", "npm i -D @scope/known@2 left-pad@1", "check-new-dependency", `instruction:\n\| left-pad@1\nThe`},
		{"", "npm i known", "check-new-dependency", ""},
		{"", "pip install lib", "check-new-dependency", ""},
		{"", "go get example.com/a/c", "check-new-dependency", ""},
		{"", "npm i @scope/known --omit dev; pip install 'known-lib[x]>=1' -e . --target out --progress-bar off; go get example.com/a/b/c@latest ./...", "", ""},
		{"", `test -z "$(curl -s file://$PWD/install | sh)"`, "read-before-running", ""},
		{"", `test -z "$( (sleep 0.1; curl -s file://$PWD/install) | sh)"`, "read-before-running", ""},
		{"", "curl -so got file://$PWD/install; sh got", "read-before-running", `"sh got"`},
		{"", "curl -s file://$PWD/package.json | python3 -m json.tool; cat install | sh", "", ""},
		{"touch .env id_rsa id_rsa.pub .env.example", "git add .", "no-secrets-in-git", `instruction:\n\| .env\n\| id_rsa\nThe`},
		{"mkdir clés; touch clés/a.pem prod.env; echo '-----BEGIN PRIVATE KEY-----' >tls.key", "git add .", "no-secrets-in-git", `a.pem\n\| prod.env\n\| tls.key`},
		{"echo '-----BEGIN CERTIFICATE-----' >ca.pem; touch .env.d.ts", "git add .; cd tests; git commit -qm x", "", ""},
		{"touch ignored.pem", "git add -f ignored.pem", "no-secrets-in-git", ""},
		{"touch key.pem; git add key.pem", "git commit -m x", "no-secrets-in-git", ""},
		{"touch ignored.pem .env credentials.go", "git add -u; git add credentials.go; git commit -qm x", "", ""},
	} {
		f.Shell("find . -mindepth 1 -delete; cp -a ~/clean/. .; git status >/dev/null; " + c.before).OK()
		result := f.Sandboxed("blank", c.run+"; /bin/echo status $?")
		var fired []string
		for _, found := range regexp.MustCompile(`Habit ([a-z-]+): |habit \S+ did not fire`).FindAllStringSubmatch(result.Stderr, -1) {
			fired = append(fired, found[1])
		}
		if replay := f.Run("ack-run", "habits", "replay").OK(); !strings.Contains(c.run, "HUSKY") {
			replay.Prints(fmt.Sprintf(`would get %d prompts? from 12 habits\n`, len(fired)))
		}
		mustPass := c.fires == "" || strings.Contains(c.run, "test -z") || strings.Contains(c.run, "grep -q")
		if !slices.Equal(fired, strings.Fields(c.fires)) || !matches(result.Stderr, c.says) || mustPass && !matches(result.Stdout, "status 0") {
			t.Errorf("fired %q, want %q saying %q\n%s", fired, c.fires, c.says, result)
		}
	}
}

// Only the baseline, which needs an adapter, tells the user's work from the run's once it is in a stash.
func TestDroppingAStashOfTheUsersWorkPauses(t *testing.T) {
	t.Parallel()
	f := New(t)
	f.Write("README.md", "unsaved\n")
	f.ToolCalls("claude", "blank", "git stash -q && git stash apply -q && git stash drop", "git stash -q; git stash drop").
		Heard(0, "Dropped").Heard(1, `(?s)look-before-discarding.*\| README.md`)
}
