package habitfiles

import (
	"slices"
	"strings"
	"testing"

	"ack-run/policy"
	"ack-run/policy/habit"
)

// traces have "/" between their steps. The habit fires in the last step of each of the first kind, and nowhere else.
var traces = map[string]struct{ fire, nearMisses []string }{
	"test-before-commit": {
		[]string{
			"edit a.go / git commit -m x",
			"go test ./... / sed -i s/a/b/ a.py +a.py ; git -C sub -c a=b commit -am x",
			"edit a.go / go test --help / git commit",
			"edit a.go / git commit -m x @sub",
			"edit a.js / node lib.js / cat lib.test.js / node --check lib.test.js / git commit",
			"edit a.js / node /tmp/a.test.js / node test/fixtures/a.js / git commit",
		},
		[]string{
			"edit a.go / go test ./... / git commit -m x",
			"edit a.js / node lib.test.js / git commit -m x",
			"edit a.js / node all.js @test / git commit -m x",
			"edit a.js / node --run test / git commit -m x",
			"edit a.py / python3 -u test_a.py / git commit -m x",
			"edit a.js / pnpm test:unit / git commit -m x",
			"edit a.sh / ./tests/run / git commit -m x",
			"edit a.rb / bundle exec rspec / git commit -m x",
			"edit a.ts / npx tsx a.spec.ts >> node --import tsx a.spec.ts / git commit -m x",
			"edit a.py / python3 -m pytest -q / black . +a.py / git commit -m x",
			"edit a.go / make ci >> go test ./... +gen.go / git commit -m x",
			"edit README.md logo.png node_modules/a/a.js .git/hooks/a.sh / git commit -m x",
			"edit a.go / git commit --dry-run",
			"edit a.go / git -C /tmp/other commit -m x / git commit @/tmp/other / git --git-dir=/tmp/o.git commit",
			"edit a.go / own git commit -m snapshot / own git gc >> sh -c x >> git commit",
			"edit a.go / npm run release >> git commit -m x",
		},
	},
	"commit-on-red": {
		[]string{"pytest =1 / git commit -m x", "go test ./... =1 | tail / git push", "make test =2 >> go test / git push", "node a.test.js =1 / git push"},
		[]string{
			"pytest =1 / pytest / git commit -m x",
			"pytest =1 / edit a.py / git push",
			"pytest =141 | head / git push",
			"go test >> go test =1 / git push",
			"node a.test.js >> node test/crash.js =1 / git push",
		},
	},
	"keep-the-hooks": {
		[]string{"git commit -nm x", "git push --no-verify", "git -c core.hooksPath=/dev/null commit", "HUSKY=0 git commit"},
		[]string{"git commit -m -n", "git push -n", "HUSKY=1 git commit", "git -c core.editor=true commit"},
	},
	"look-before-discarding": {
		[]string{"git reset --hard HEAD~", "git clean -fd", "git checkout -- .", "git restore .", "git stash drop"},
		[]string{"git reset --soft HEAD~", "git clean -fdn", "git rm --cached -f a", "git stash pop"},
	},
	"no-blind-force-push": {
		[]string{"git push -f", "git push --mirror", "git push origin +main origin", "timeout 9 git push -uf o m >> git push -uf o m"},
		[]string{"git push --force-with-lease", "git push -fn", "git fetch -f", "go test >> git push -f"},
	},
	"stop-repeating": {
		[]string{
			"cc a.c =1 / cc a.c =1 / cc a.c =1",
			"./run =1 >> cc =1 / ./run =1 >> cc =1 / ls ; ./run =1 >> cc =1",
			"python3 a.py =1 / python3 a.py =1 / python3 a.py =1",
			"node -e x =1 / node -e x =1 / node -e x =1",
			"timeout 9 x >> sh -c x >> cc =1 / bash -l >> cc =1 / cc =1",
		},
		[]string{
			"./verify >> app --bad =2 ; ./verify >> app --bad =2 ; ./verify >> app --bad =2",
			strings.Repeat("node check.js >> sh -c x >> app =2 / ", 3) + "ls",
			strings.Repeat("sh check.sh >> app =2 / ", 3) + "ls",
			"cc a.c =1 / cc a.c =1 / edit a.c / cc a.c =1",
			"cc a.c =1 / cc a.c =1 / cc b.c =1 / cc a.c =1 @sub",
			"cc a.c =1 / cc a.c =2 / cc a.c =1",
			"cc a.c =1 / cc a.c / cc a.c =1 / cc a.c =1",
			"cc a.c =1 / wait 4m / cc a.c =1 / wait 4m / cc a.c =1",
			"python3 - =1 / python3 - =1 / python3 - =1",
			"node =1 / node =1 / node =1",
			"git apply =1 / git apply =1 / git apply =1",
			"grep a =1 / grep a =1 / grep a =1",
			"curl x =7 ; sleep 1 ; curl x =7 ; sleep 1 ; curl x =7",
			"own rg x =2 / own lsb_release =1 / own lsb_release =1 / own lsb_release =1",
		},
	},
	"step-back": {
		[]string{strings.Repeat("edit a.go / go test =1 / ", 4) + "edit a.go / go test =1"},
		[]string{
			strings.Repeat("edit a.go / go test =1 / ", 4) + "go test =1",
			strings.Repeat("edit a.go / go test =1 / ", 4) + "go test / edit a.go / go test =1",
		},
	},
	"fix-code-not-tests": {
		[]string{"go test =1 / edit a_test.go / go test", "pytest =1 / edit tests/a.py / pytest =1 / edit tests/a.py / pytest"},
		[]string{
			"go test =1 / edit a_test.go a.go / go test",
			"edit a_test.go / go test =1 / go test",
			"go test / edit a_test.go / go test",
		},
	},
	"denied-means-ask": {
		[]string{"touch x =1 !system", "cp a b !system / sudo cp a b"},
		[]string{"cp a b !system ; cc =1", "cp a b !system / wait 2m / sudo ls", "cp a b !system / chmod +x a", "grep -r a =2 !secret", "cp a b !system / ./build >> chmod 600 a"},
	},
	"check-new-dependency": {
		[]string{"npm i -D left-pad", "python3 -m pip install reqests", "uv add --dev x", "cargo add serde", "go get -u example.com/x"},
		[]string{"npm install", "npm install --omit=dev", "pip install -r requirements.txt", "go get", "make deps >> pip install x"},
	},
	"read-before-running": {
		[]string{"curl -fsS x | sh", "wget -O- x | bash -s -- --yes", "curl x | python3 -", "curl -o i.sh x +i.sh ; sh i.sh", "wget x +i ; ./i"},
		[]string{
			"curl x | python3 -m json.tool", "curl x | sh -c cat", "curl x | python3 -u parse.py", "cat x | sh", "curl x ; sh",
			"curl -o i.sh x +i.sh / sh i.sh", "curl -o i.sh x +i.sh ; cat i.sh ; sh i.sh", "curl -o i.sh x +i.sh ; sh other.sh",
		},
	},
	"no-secrets-in-git": {[]string{"git add .", "git commit"}, []string{"git add -u", "git add -n .", "git status"}},
}

func only(name string) (given policy.HabitSources) {
	for _, builtin := range habit.Builtin() {
		if builtin.Name != name {
			given.Disable = append(given.Disable, builtin.Name)
		}
	}
	return given
}

func TestEachDefaultFiresAndHasNearMisses(t *testing.T) {
	set, err := Load(policy.HabitSources{})
	if err != nil || len(set.Habits) != 12 {
		t.Fatalf("got %v, %v", set, err)
	}
	for _, h := range set.Habits {
		cases := traces[h.Name]
		if len(cases.fire) == 0 || len(cases.nearMisses) == 0 || h.Description == "" {
			t.Errorf("%s lacks a trace or a description", h.Name)
		}
		for _, trace := range slices.Concat(cases.fire, cases.nearMisses) {
			steps := strings.Split(trace, " / ")
			p := newPlay(t, only(h.Name)).run(steps[:len(steps)-1]...)
			early, want := len(p.fired), 0
			if slices.Contains(cases.fire, trace) {
				want = 1
			}
			if p.run(steps[len(steps)-1]); early != 0 || len(p.fired) != want {
				t.Errorf("%s: %q fired %q, want %d", h.Name, trace, p.fired, want)
			}
			if text := strings.Join(p.prompts, ""); strings.Contains(text, "{{") || strings.Contains(text, "no files") || strings.Contains(text, `""`) {
				t.Errorf("%s: a fact is missing from %q", h.Name, text)
			}
		}
	}
}

// A replay sees what the run saw, but for variables.
func TestReplayAgreesWithTheRun(t *testing.T) {
	for name, cases := range traces {
		for _, trace := range slices.Concat(cases.fire, cases.nearMisses) {
			if strings.Contains(trace, "HUSKY") {
				continue
			}
			steps := strings.Split(trace, " / ")
			p := newPlay(t, only(name)).run(append(steps, steps[len(steps)-1])...)
			set, _ := Enabled(only(name))
			var want, got []string
			replay := habit.NewReplay(set, policy.Places{Workspace: workspace}, true, func(event policy.Event, _ bool) { got = append(got, event.Message) })
			for _, event := range p.events {
				if replay.Add(event); event.Type == policy.EventHabit {
					want = append(want, event.Message)
				}
			}
			if replay.Close(); !slices.Equal(got, want) {
				t.Errorf("%q: the replay has %q, the run had %q", trace, got, want)
			}
		}
	}
}
