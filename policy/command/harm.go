package command

import (
	"path"
	"slices"
	"strings"
)

// Removes returns the paths, as written, that the call would delete with all that they hold.
func (c Call) Removes() []string {
	switch name := stem(c.name()); name {
	case "rm":
		if l := parseLine(name, c.Args); l.has("--recursive") && !l.has("--help", "--version") {
			return withoutGlobbedDots(l.operandTexts())
		}
	case "rimraf":
		l := parseLine(name, c.Args)
		return l.operandTexts()
	case "find", "bfs":
		return findRemoves(c.Args)
	}
	return nil
}

// withoutGlobbedDots drops each pair of "DIR/." and "DIR/..". Dash and bash before 5.2 expand "DIR/.*" to both, and rm skips them.
func withoutGlobbedDots(operands []string) []string {
	named := map[string]bool{}
	for _, operand := range operands {
		named[strings.TrimSuffix(operand, "/")] = true
	}
	return slices.DeleteFunc(operands, func(operand string) bool {
		dir, last := path.Split(strings.TrimSuffix(operand, "/"))
		return (last == "." || last == "..") && named[dir+"."] && named[dir+".."]
	})
}

// findRemoves recognises a find that deletes without any test. What a find with a test deletes cannot be told
// from its arguments.
func findRemoves(args []string) []string {
	var starts []string
	deletes := false
	for i := 0; i < len(args); i++ {
		switch arg := args[i]; {
		case arg == "-delete":
			deletes = true
		case hasWord("-H -L -P -depth -xdev -mount -print -ignore_readdir_race", arg):
		case arg == "-mindepth" && i+1 < len(args) && hasWord("0 1", args[i+1]):
			i++
		case strings.HasPrefix(arg, "-") || arg == "(" || arg == "!":
			return nil
		default:
			starts = append(starts, arg)
		}
	}
	switch {
	case !deletes:
		return nil
	case starts == nil:
		return []string{"."}
	}
	return starts
}

// Overwrites returns the paths, as written, that the call would format, partition or fill.
func (c Call) Overwrites() []string {
	name := c.name()
	if name == "dd" {
		for _, arg := range slices.Backward(c.Args) {
			if target, ok := strings.CutPrefix(arg, "of="); ok {
				return []string{target}
			}
		}
	}
	const formatters = "mkfs mke2fs mkswap mkdosfs mkntfs blkdiscard shred wipefs fdisk sfdisk cfdisk gdisk sgdisk parted cryptsetup pvcreate"
	if !strings.HasPrefix(name, "mkfs.") && !hasWord(formatters, name) {
		return nil
	}
	l := parseLine(name, c.Args)
	operands := l.operandTexts()
	var onlyLooks bool
	switch name {
	case "wipefs":
		onlyLooks = !l.has("--all", "--offset") || l.has("--no-act")
	case "fdisk", "sfdisk", "gdisk":
		onlyLooks = l.has("-l", "--list", "--dump", "-J", "--json") || name == "sfdisk" && l.has("-d")
	case "sgdisk":
		onlyLooks = len(l.options) == 1 && l.has("-p", "--print", "-i", "--info")
	case "parted":
		onlyLooks = !slices.ContainsFunc(operands, func(word string) bool { return hasWord("mklabel mktable mkpart rm resizepart", word) })
	case "cryptsetup":
		onlyLooks = !slices.ContainsFunc(operands, func(word string) bool { return hasWord("luksFormat luksErase erase", word) })
	}
	if onlyLooks || l.has("--help", "--version") {
		return nil
	}
	return operands
}

// StopsMachine reports whether the call, if its program is the system's, shuts down, restarts or suspends.
func (c Call) StopsMachine() bool {
	name := c.name()
	if !hasWord("shutdown reboot halt poweroff init telinit systemctl kexec", name) {
		return false
	}
	l := parseLine(name, c.Args)
	first := ""
	if len(l.operands) > 0 {
		first = l.operands[0].text
	}
	switch {
	case l.has("--help", "--version", "--dry-run"):
		return false
	case name == "shutdown":
		return !l.has("-c", "-k", "--show")
	case name == "init" || name == "telinit":
		return first == "0" || first == "6"
	case name == "systemctl":
		return hasWord("poweroff reboot halt kexec soft-reboot suspend hibernate hybrid-sleep rescue emergency", first)
	case name == "kexec":
		return l.has("-e", "--exec", "-f", "--force")
	}
	return true
}
