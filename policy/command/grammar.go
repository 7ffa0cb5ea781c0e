package command

import "strings"

// grammar says how a program reads its arguments.
type grammar struct {
	// depth is how many leading operands name a sub-command.
	depth int

	// options lists each option's spellings, joined by "|" with the usual one first. A final "=" marks
	// an option that takes a value, and a final "?" one that takes a value only when it is attached.
	// ">" is followed by the options that it implies, joined by ",".
	options string

	// own is added to options after the sub-command that it is keyed by. With it, options before the
	// sub-command are the program's, and mean nothing after it.
	own func(sub string) (options string)

	// aliases lists other names of sub-commands, as "usual|other". "+" joins the words of one name.
	aliases string

	abbreviates bool // a long option may be cut short while it stays unique
	singleDash  bool // "-name" is one option, the same as "--name"
}

func grammarOf(program string) grammar {
	switch program {
	case "git":
		return grammar{depth: 1, abbreviates: true, own: gitOptions, options: `-C= -c= --git-dir= --work-tree=
			--namespace= --config-env= --attr-source= --exec-path? --paginate|-p --no-pager|-P --bare
			--no-replace-objects --literal-pathspecs --no-optional-locks --no-advice --no-lazy-fetch`}
	case "rm":
		return grammar{abbreviates: true, options: `--recursive|-r|-R --force|-f --dir|-d --verbose|-v -i -I
			--interactive? --one-file-system --no-preserve-root --preserve-root? --help --version`}
	case "chmod", "chown", "chgrp":
		return grammar{abbreviates: true, options: `--recursive|-R --verbose|-v --changes|-c --silent|--quiet|-f --reference=`}
	case "cp", "mv":
		return grammar{abbreviates: true, options: `--recursive|-r|-R --force|-f --archive|-a>--recursive
			--target-directory|-t= --suffix|-S= --no-clobber|-n --verbose|-v`}
	case "shred":
		return grammar{abbreviates: true, options: `--iterations|-n= --size|-s= --random-source= --remove|-u --zero|-z --force|-f`}
	case "wipefs":
		return grammar{abbreviates: true, options: `--all|-a --offset|-o= --no-act|-n --types|-t= --output|-O= --force|-f`}
	case "rsync":
		return grammar{options: `--recursive|-r --archive|-a>--recursive --rsh|-e= --exclude= --include= --filter|-f=
			--delete --del>--delete --delete-before>--delete --delete-during>--delete --delete-delay>--delete
			--delete-after>--delete --delete-excluded>--delete`}
	case "curl":
		return grammar{options: `--request|-X= --data|-d= --header|-H= --output|-o= --upload-file|-T= --form|-F=
			--user|-u= --user-agent|-A= --write-out|-w= --insecure|-k --location|-L --silent|-s --fail|-f`}
	case "find", "bfs", "java", "gcc", "clang", "ffmpeg", "openssl":
		return grammar{singleDash: true}
	case "go":
		return grammar{depth: 1, singleDash: true, options: `-C=`}
	case "terraform", "tofu":
		return grammar{depth: 1, singleDash: true, options: `--chdir? --var= --var-file= --target= --out= --state=`}
	case "kubectl", "oc":
		return grammar{depth: 1, options: `--namespace|-n= --context= --kubeconfig= --cluster= --user= --server|-s=
			--selector|-l= --output|-o= --container|-c= --all-namespaces|-A --all --force`,
			aliases: `namespace|namespaces|ns pod|pods|po deployment|deployments|deploy service|services|svc node|nodes|no`}
	case "helm":
		return grammar{depth: 1, options: `--namespace|-n= --kube-context= --kubeconfig= --values|-f= --set=`,
			aliases: `uninstall|delete|del|un`}
	case "docker", "podman":
		return grammar{depth: 1, options: `--host|-H= --context= --config= --log-level= --force|-f --all|-a`,
			aliases: `rm|container+rm|container+remove rmi|image+rm|image+remove push|image+push run|container+run
			exec|container+exec kill|container+kill stop|container+stop`}
	case "npm", "pnpm":
		return grammar{depth: 1, options: `--global|-g --force|-f --prefix|-C= --workspace= --filter= --registry= --tag=
			--loglevel= --silent|-s --save-dev|-D`,
			aliases: `install|i|add uninstall|remove|rm|un run|run-script publish|pub`}
	case "pip":
		return grammar{depth: 1, abbreviates: true, options: `--upgrade|-U --requirement|-r= --editable|-e= --index-url|-i=
			--user --yes|-y --quiet|-q --verbose|-v --break-system-packages`}
	case "cargo":
		return grammar{depth: 1, options: `--config= --color= -Z= -C= --package|-p= --manifest-path= --quiet|-q --verbose|-v --force|-f`}
	case "gh":
		return grammar{depth: 2, options: `--repo|-R= --method|-X= --title|-t= --body|-b=`}
	case "aws":
		return grammar{depth: 2, abbreviates: true, options: `--profile= --region= --output= --endpoint-url= --query= --recursive --force`}
	case "make":
		return grammar{abbreviates: true, options: `--directory|-C= --file|--makefile|-f= --jobs|-j? --dry-run|--just-print|-n --silent|-s`}
	case "systemctl":
		return grammar{depth: 1, abbreviates: true, options: `--force|-f --user --system --quiet|-q --now --no-wall --no-block
			--ignore-inhibitors|-i --host|-H= --machine|-M= --type|-t= --property|-p= --message= --dry-run --help|-h`}
	}
	return grammar{}
}

func gitOptions(sub string) string {
	const common = ` --quiet|-q --verbose|-v`
	switch sub {
	case "push":
		return `--force|-f --force-with-lease? --force-if-includes --delete|-d --mirror>--force --all|--branches --tags
			--follow-tags --dry-run|-n --set-upstream|-u --push-option|-o= --repo= --receive-pack|--exec= --prune
			--no-verify --verify --atomic --porcelain --progress --signed? --recurse-submodules= --thin` + common
	case "commit":
		return `--message|-m= --file|-F= --reuse-message|-C= --reedit-message|-c= --template|-t= --author= --date=
			--fixup= --squash= --trailer= --cleanup= --all|-a --amend --no-verify|-n --no-edit --edit|-e --signoff|-s
			--allow-empty --allow-empty-message --gpg-sign|-S? --no-gpg-sign --untracked-files|-u? --patch|-p` + common
	case "reset":
		return `--hard --soft --mixed --merge --keep --patch|-p --quiet|-q`
	case "clean":
		return `--force|-f -d -x -X --dry-run|-n --interactive|-i --exclude|-e= --quiet|-q`
	case "checkout":
		return `--force|-f -b= -B= --orphan= --detach|-d --track|-t? --patch|-p --merge|-m --ours --theirs --quiet|-q`
	case "switch":
		return `--discard-changes --force|-f>--discard-changes --create|-c= --force-create|-C= --orphan= --detach|-d --quiet|-q`
	case "restore":
		return `--source|-s= --staged|-S --worktree|-W --patch|-p --quiet|-q`
	case "branch":
		return `--delete|-d --force|-f --move|-m --copy|-c -D>--delete,--force -M>--move,--force -C>--copy,--force
			--set-upstream-to|-u= --remotes|-r --all|-a --list|-l --format= --sort=` + common
	case "tag":
		return `--delete|-d --force|-f --message|-m= --file|-F= --annotate|-a --sign|-s --local-user|-u= --list|-l`
	case "stash":
		return `--message|-m= --include-untracked|-u --all|-a --keep-index|-k --patch|-p --quiet|-q`
	case "rebase", "merge", "pull", "cherry-pick":
		return `--interactive|-i --onto= --exec= --strategy= --strategy-option|-X= --message|-m= --no-verify --abort
			--continue --skip --force|-f --rebase|-r? --squash --no-ff --ff-only` + common
	case "add":
		return `--force|-f --all|-A --update|-u --patch|-p --dry-run|-n --verbose|-v`
	case "config":
		return `--global --system --local --worktree --file|-f= --unset --unset-all --add --list|-l`
	case "log", "show", "diff", "grep":
		return `--grep= --author= -e= -S= -G= --max-count|-n=`
	}
	return `--force|-f` + common
}

// option is one entry of a grammar's options.
type option struct {
	name    string
	implies string
	value   valueKind
}

type valueKind int

const (
	valueUnknown valueKind = iota
	valueNone
	valueAttached
	valueRequired
)

// lookUp finds an option by one of its spellings. An unknown one stands for itself.
func (g grammar) lookUp(spelling string) option {
	var abbreviated []option
	for entry := range strings.FieldsSeq(g.options) {
		entry, implies, _ := strings.Cut(entry, ">")
		o := option{implies: implies, value: valueNone}
		if names, ok := strings.CutSuffix(entry, "="); ok {
			entry, o.value = names, valueRequired
		} else if names, ok := strings.CutSuffix(entry, "?"); ok {
			entry, o.value = names, valueAttached
		}
		o.name, _, _ = strings.Cut(entry, "|")
		for name := range strings.SplitSeq(entry, "|") {
			if name == spelling {
				return o
			}
			if g.abbreviates && len(spelling) > len("--") && strings.HasPrefix(name, spelling) {
				abbreviated = append(abbreviated, o)
			}
		}
	}
	if len(abbreviated) == 1 {
		return abbreviated[0]
	}
	return option{name: spelling}
}
