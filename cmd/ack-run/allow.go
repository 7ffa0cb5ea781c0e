package main

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/pflag"
	"golang.org/x/sys/unix"

	"ack-run/policy"
	"ack-run/supervisor/control"
	"ack-run/supervisor/record"
)

// defineAllowances adds the flags that name what to allow. Each use appends to the list that it returns.
func (c *call) defineAllowances() *[]policy.Allowance {
	var asked []policy.Allowance
	for _, flag := range []struct {
		kind  policy.AllowanceKind
		usage string
	}{
		{policy.AllowPath, "make `PATH` writable"},
		{policy.AllowRead, "make `PATH` readable"},
		{policy.AllowEnv, "show the real value of the variable `NAME`"},
		{policy.AllowGrant, "let the run use the host's `FACILITY`, such as github or ssh-agent"},
		{policy.AllowPublish, "show a port of the run's on the host's loopback, as `[HOSTPORT:]PORT`"},
		{policy.AllowHost, "open `HOST[:PORT]`, even if it looks like the name of a file"},
	} {
		c.flags.Func(string(flag.kind), flag.usage, func(text string) error {
			dir, err := unix.Getwd() // which, unlike $PWD, holds no symlink
			if err != nil {
				return err
			}
			if flag.kind == policy.AllowPath || flag.kind == policy.AllowRead {
				text = pathPattern(text, dir)
			}
			a, err := policy.ParseAllowance(flag.kind, text, dir)
			asked = append(asked, a)
			return err
		})
	}
	return &asked
}

// liveFlagFor lets the flags of a launch, which refusals name too, stand for those of `ack-run allow`.
func liveFlagFor(_ *pflag.FlagSet, name string) pflag.NormalizedName {
	if name == "allow-net" {
		return pflag.NormalizedName(policy.AllowHost)
	}
	return pflag.NormalizedName(strings.TrimPrefix(name, "allow-"))
}

func runAllow(c *call) error {
	asked := c.defineAllowances()
	var saving savedLine
	saving.define(c)
	c.flags.SetNormalizeFunc(liveFlagFor)
	hostWords, err := c.parse(0, anyNumber)
	if err != nil {
		return err
	}
	var words []string
	if len(hostWords) > 0 && c.namesRun(hostWords[0]) {
		words, hostWords = hostWords[:1], hostWords[1:]
	}
	for _, word := range hostWords {
		host, err := c.hostAllowance(words, word)
		if err != nil {
			return err
		}
		*asked = append(*asked, host)
	}
	if saving.isUsed() {
		return saving.run(c, words, *asked)
	}
	run, err := c.liveRun(words)
	switch {
	case (errors.Is(err, record.ErrEnded) || errors.Is(err, record.ErrNoRun)) && len(*asked) > 0:
		return withHint(err, "`ack-run ps` lists the live runs; "+(*asked)[0].LaunchFlag()+" gives it to a new one, and --save to all later ones")
	case err != nil:
		return err
	case len(*asked) == 0:
		return c.askAboutPending(run)
	}
	for _, a := range *asked {
		if err := allowLive(run, a); err != nil {
			return err
		}
	}
	return nil
}

// allowLive applies one allowance, and reports it.
func allowLive(run record.Run, a policy.Allowance) error {
	notes, err := control.Allow(run.Dir, a)
	if err != nil {
		return err
	}
	say("run %s %s", run.ID, policy.Printable(a.Outcome()))
	for _, note := range notes {
		say("%s", policy.Printable(note))
	}
	return nil
}

func (c *call) namesRun(word string) bool {
	_, err := c.findRun([]string{word})
	// The end of an ID that fits no run is a typing error, unless it could be a port or a word.
	isEnd := len(word) == 4 && strings.Trim(word, "0123456789abcdef") == "" && strings.ContainsAny(word, "0123456789") && strings.ContainsAny(word, "abcdef")
	return err == nil && word != "" || record.LooksLikeID(word) || isEnd
}

// hostAllowance takes a word for a host, unless it looks like something else and the run was not refused that host.
func (c *call) hostAllowance(runWords []string, word string) (policy.Allowance, error) {
	host, err := policy.ParseAllowance(policy.AllowHost, word, "")
	_, missing := os.Lstat(word)
	if what, flags := looksLike(word, missing == nil); what != "" && (err != nil || !c.wasRefused(runWords, host)) {
		fix := "use " + strings.ReplaceAll(flags, "%", policy.Printable(policy.ShellWords(word)))
		if err == nil {
			fix += "; if it is a host, use --host " + host.String()
		}
		return host, withStatus(withHint(fmt.Errorf("%q looks like %s, not a host", word, what), fix), statusUsage)
	} else if err != nil {
		return host, c.usageErrorf("%v", err)
	}
	return host, nil
}

func (c *call) wasRefused(runWords []string, a policy.Allowance) bool {
	run, err := c.liveRun(runWords)
	if err != nil {
		return false
	}
	pending, _ := control.ListPending(run.Dir) // the allowance itself reports a failure
	return slices.ContainsFunc(pending, func(p control.Pending) bool { return p.Allowance == a })
}

// looksLike says what else than a host a word may name, and the flags for that, with % for the word.
func looksLike(word string, isFile bool) (what, flags string) {
	_, notPorts := policy.ParsePortMap(word)
	_, extension, _ := strings.Cut(word[max(strings.LastIndexByte(word, '.'), 0):], ".")
	extensions := strings.Fields("c cfg conf cpp css csv db env go h html ini java js json jsx key lock log md pdf pem png py rb sql toml ts tsx txt xml yaml yml")
	isName := !strings.ContainsAny(word, "./:*")
	_, notHost := policy.ParseAllowance(policy.AllowHost, word, "")
	switch {
	case slices.Contains(policy.AllGrants(), policy.Grant(word)):
		return "a grant", "--grant %"
	case notPorts == nil && isName:
		return "a port", "--publish % to see the run's server, or localhost:% to let the run reach the host's"
	case notPorts == nil:
		return "a pair of ports", "--publish %"
	case strings.Contains(word, "://"):
		return "", ""
	case isFile, strings.IndexAny(word, "./~") == 0, slices.Contains(extensions, strings.ToLower(extension)),
		notHost != nil && strings.Contains(word, "/") && !strings.Contains(strings.Split(word, "/")[0], "."):
		return "a file or folder", "--path % to let the run change it, or --read % to show it"
	case isName && word == strings.ToUpper(word) && word != strings.ToLower(word), isName && strings.Contains(word, "_") && os.Getenv(word) != "":
		return "a variable", "--env %"
	}
	return "", ""
}
