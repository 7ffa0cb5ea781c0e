package command

import (
	"math/rand/v2"
	"path"
	"slices"
	"strings"
	"testing"
)

func words(t testing.TB, text string) []string {
	t.Helper()
	argv, err := Split(text)
	if err != nil {
		t.Fatalf("%s: %v", text, err)
	}
	return argv
}

func matches(t testing.TB, rule string, calls []Call) bool {
	t.Helper()
	parsed, err := ParseRule(rule)
	if err != nil {
		t.Fatalf("%s: %v", rule, err)
	}
	return Match([]Rule{parsed}, calls) != nil
}

func typed(argv []string) []Call { return Calls(path.Join("/usr/bin", path.Base(argv[0])), "", argv) }

func TestRules(t *testing.T) {
	for _, test := range []struct {
		rule       string
		hit, spare []string
	}{
		{"git push --force", []string{
			"git push --force", "git -C x push -f origin", "git push origin main --force", "git push -uf origin x",
			"/usr/local/bin/git -c a=b --git-dir x --no-pager push -f", "git --work-tree=x push -f", "git push origin +main",
			"git push origin +HEAD:main", "git push --mirror", "git push -o x -f", "git-push -f", "env A=b git push -f",
			"sudo -u x git push -f", "git --new-option push -f", "git push -- origin +main",
		}, []string{
			"git push", `git commit -m "push --force"`, "git commit -m push --force", "git -C push fetch -f", "git checkout -f push",
			"git push --force-with-lease", "git push -o -f", "git push -of", "git push --push-option --force", "git push -- -f",
			"git push --follow-tags", "echo git push --force", "gitk push --force", "git stash push -f", `sh -c "git push --force"`,
		}},
		{"git push -f", []string{"git push --force"}, []string{"git push"}},
		{"git push *", []string{"git push", "git push origin"}, []string{"git pull"}},
		{"git push --force*", []string{"git push -f", "git push --force-with-lease=a"}, []string{"git push -u"}},
		{"git push origin main", []string{"git push -u origin main", "git push origin x HEAD:refs/heads/main"}, []string{"git push origin main:x", "git push up main"}},
		{"git push --delete", []string{"git push origin :x", "git push -d origin x", "git push --del origin x"}, []string{"git push origin a:x"}},
		{"git reset --hard", []string{"git reset --har HEAD~", "git reset HEAD~ --ha"}, []string{"git reset --soft", "git reset -- --hard"}},
		{"git clean -fd", []string{"git clean -dfx", "git clean -d --force"}, []string{"git clean -f", "git clean -f -ed"}},
		{"git commit --no-verify", []string{"git commit -nm x", "git commit -anm x", "git commit --no-veri"}, []string{"git commit -mn", "git commit -m -n"}},
		{"git branch -D", []string{"git branch -D x", "git branch -df x", "git branch --delete --force x"}, []string{"git branch -d x"}},
		{"git checkout .", []string{"git checkout -- .", "git checkout HEAD ./"}, []string{"git checkout main"}},
		{"rm -rf", []string{"rm -fr x", "rm -R x -f", "rm --rec --force x", "busybox rm -rf x"}, []string{"rm -r x", "rm -f -- -r"}},
		{"terraform apply", []string{"terraform -chdir=x apply -auto-approve"}, []string{"terraform plan -out apply", "terraform show apply"}},
		{"terraform apply -auto-approve", []string{"terraform apply --auto-approve=true"}, []string{"terraform apply -var a=auto-approve"}},
		{"kubectl delete -n prod*", []string{"kubectl --namespace=production delete pod x", "kubectl delete -nprod x"}, []string{"kubectl delete -n dev prod", "kubectl -n prod get delete"}},
		{"kubectl delete namespace", []string{"kubectl --as x delete ns a"}, []string{"kubectl delete pod a"}},
		{"docker rm -f", []string{"docker container rm --force x", "docker -H x rm -f y"}, []string{"docker run x rm -f y"}},
		{"gh pr merge", []string{"gh -R a/b pr merge 1"}, []string{"gh pr create --label merge", "gh pr view merge"}},
		{"npm publish", []string{"node /usr/lib/npm/bin/npm-cli.js publish", "/usr/bin/env node /usr/bin/npm publish"}, []string{"npm run publish", "npm view publish"}},
		{"npm install -g", []string{"npm i --global x", "npm -g add x"}, []string{"npm install x"}},
		{"pip install", []string{"pip3 install x", "python3.12 -m pip install x", "python -I -mpip install x"}, []string{"pip show install", "python -c pip install"}},
		{"cargo publish", []string{"cargo +nightly publish"}, []string{"cargo test publish"}},
		{"./deploy.sh --env prod", []string{"bash -eu -o pipefail scripts/deploy.sh --env=prod", "deploy.sh -v --env prod"}, []string{"deploy.sh --env dev", "deploy.py --env prod", "sh -n deploy.sh --env prod", "cat deploy.sh"}},
		{"tool --env=prod", []string{"tool --env prod"}, []string{"tool --env dev prod"}},
		{"curl", []string{"curl", "curl x"}, []string{"curlie", "man curl"}},
		{"mkfs*", []string{"mkfs.ext4 x"}, []string{"ls mkfs"}},
	} {
		for _, line := range slices.Concat(test.hit, test.spare) {
			if got := matches(t, test.rule, typed(words(t, line))); got != slices.Contains(test.hit, line) {
				t.Errorf("rule %q on %q: matched is %v", test.rule, line, got)
			}
		}
	}
}

func TestAProgramIsKnownByEachOfItsNames(t *testing.T) {
	for name, calls := range map[string][]Call{
		"path":    Calls("/usr/bin/git", "", []string{"other", "push"}),
		"symlink": Calls("/tmp/g", "/usr/bin/git", []string{"g", "push"}),
		"argv[0]": Calls("/proc/self/fd/3", "", []string{"git", "push"}),
	} {
		if !matches(t, "git push", calls) {
			t.Errorf("not known by its %s", name)
		}
	}
	if !matches(t, "git", Calls("/usr/bin/git", "", nil)) {
		t.Error("not known without an argv")
	}
}

func TestBadRules(t *testing.T) {
	for rule, want := range map[string]string{
		"": "no program", "curl x | sh": "belongs to the shell", "git 'push": "not closed", "--force": "program's name",
		"A=b make": "program's name", "git push:*": "as it is typed", "curl, wget": "comma", strings.Repeat("x", 5000): "longer than",
	} {
		if _, err := ParseRule(rule); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.20q: got %v, want %q", rule, err, want)
		}
	}
}

// However harmless options are strewn around it, a push matches exactly when it is forced.
func TestPushesAtRandom(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 4))
	some := func(choices ...string) (picked []string) {
		for range rng.IntN(4) {
			picked = append(picked, choices[rng.IntN(len(choices))])
		}
		return picked
	}
	for range 3000 {
		forcing := some("-f", "--force", "-uf", "-fq", "--mirror")
		options := slices.Concat(forcing, some("-u", "--tags", "-o --force", "-of", "--repo=-f", "--force-with-lease", "origin", "main"))
		rng.Shuffle(len(options), func(i, j int) { options[i], options[j] = options[j], options[i] })
		global := some("-C push", "-c a=-f", "--git-dir=-f", "--git-dir -f", "--no-pager", "-P")
		sub := []string{"push", "fetch"}[rng.IntN(2)]
		line := strings.Join(slices.Concat([]string{"git"}, global, []string{sub}, options), " ")
		if got := matches(t, "git push --force", typed(words(t, line))); got != (sub == "push" && len(forcing) > 0) {
			t.Fatalf("%q: matched is %v", line, got)
		}
	}
}

// A rule matches its own words, and no argument list upsets any reader.
func FuzzRule(f *testing.F) {
	for _, seed := range []string{"git -C x push -f origin +a:b", `rm -rf -- "a b"`, "docker container rm", "env -u", "find . -mindepth", "x -é=\xff"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		rule, err := ParseRule(text)
		if err != nil {
			return
		}
		argv := words(t, text)
		calls := Calls(argv[0], "", argv)
		for _, call := range calls {
			_, _, _ = call.Removes(), call.Overwrites(), call.StopsMachine()
		}
		if !strings.Contains(text, "*") && Match([]Rule{rule}, calls) == nil {
			t.Errorf("%q does not match itself", text)
		}
	})
}
