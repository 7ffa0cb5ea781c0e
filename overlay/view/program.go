package view

import (
	"bytes"
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"ack-run/policy"
)

// StartError says that the program cannot be started, with the status that a shell would exit with.
type StartError struct {
	Name   string
	Status int // 127 when it is not found, else 126
	Reason string
}

func (e *StartError) Error() string { return fmt.Sprintf("cannot start %q: %s", e.Name, e.Reason) }

const defaultPath = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

// program is an executable file.
type program struct {
	target
	named string // absolute, as it was found
}

// lookPath finds a program as the caller's shell would.
func (b *builder) lookPath(name string) (program, *StartError) {
	failure := &StartError{Name: name, Status: 127, Reason: "not found on your PATH"}
	dirs := filepath.SplitList(cmp.Or(b.env["PATH"], defaultPath))
	if strings.Contains(name, "/") {
		dirs, failure.Reason = []string{"."}, "no such file"
	}
	for _, dir := range dirs {
		named := from(from(b.plan.Command.Dir, dir), name)
		found, err := b.resolve(named)
		switch {
		case err != nil:
		case found.is(unix.S_IFREG) && unix.Access(found.path, unix.X_OK) == nil:
			return program{found, filepath.Join(b.resolveMissing(named[:strings.LastIndexByte(named, '/')+1]), filepath.Base(named))}, nil
		case found.is(unix.S_IFREG) || len(dirs) == 1:
			failure.Status, failure.Reason = 126, fmt.Sprintf("%q is not an executable file", found.path)
		}
	}
	return program{}, failure
}

// showProgram finds the harness, and shows it and its interpreter wherever they are installed.
func (b *builder) showProgram() error {
	name := b.plan.Command.Args[0]
	found, err := b.lookPath(name)
	if err != nil {
		return err
	}
	if !b.showInstalled(found) {
		return &StartError{Name: name, Status: 126, Reason: fmt.Sprintf(
			"it leads to %q, which a run does not see. Add --allow-read with that path", found.path)}
	}
	line := interpreterLine(found.path)
	if words := strings.Fields(line); strings.HasSuffix(line, "\r") && (len(words) == 1 || len(words) == 2 && filepath.Base(words[0]) == "env") {
		return &StartError{Name: name, Status: 126, Reason: "its #! line has a Windows line end, which becomes part of the interpreter's name. Save it with LF line ends"}
	}
	if name := interpreterIn(line); name != "" && !b.isUntrusted(found.path) {
		if interpreter, err := b.lookPath(name); err == nil {
			b.showInstalled(interpreter)
		}
	}
	b.plan.Command.Path = found.named
	if b.plan.Adapted {
		b.plan.Command.Path = found.path // a link in a cache is the run's to change
	}
	return nil
}

// showInstalled shows a program with the files that it needs, and reports whether the run sees it.
func (b *builder) showInstalled(found program) bool {
	own, needs := b.installFolders(found)
	if b.planted(found.target) == "" {
		b.show(policy.MountReadOnly, needs)
		b.show(policy.MountReadOnly, own)
		b.show(policy.MountReadOnly, found.named)
	}
	// The harness has rights that the model's commands lack, so they must not change it for the next run.
	if top := b.mountAt(own); b.plan.Adapted && top.Kind == policy.MountCache && top.Path != own {
		b.add(policy.Mount{Kind: policy.MountReadOnly, Path: own})
	}
	return b.isShown(found.path) || isProvided(found.path)
}

// installFolders returns what makes up a program, and the folder that also holds what it loads.
func (b *builder) installFolders(found program) (own, needs string) {
	const modules = "/node_modules/"
	if before, after, ok := strings.Cut(found.path, modules); ok {
		parts := strings.SplitN(after, "/", 3)
		if strings.HasPrefix(after, "@") && len(parts) > 1 {
			parts[0] += "/" + parts[1]
		}
		return before + modules + parts[0], before + modules
	}
	dir := filepath.Dir(found.path)
	if prefix := b.installation(dir); prefix != "" {
		return found.path, prefix
	}
	if found.named != found.path && b.plan.Adapted && filepath.Dir(dir) != b.places.Home {
		return found.path, dir // an installer linked it from a folder of its own
	}
	return found.path, found.path
}

// interpreterLine returns what follows the #! of a script, or "".
func interpreterLine(path string) string {
	file, err := os.Open(path)
	if err != nil {
		return ""
	}
	defer file.Close()
	head := make([]byte, 256) // all that the kernel reads of it
	n, _ := file.Read(head)
	line, _, _ := bytes.Cut(head[:n], []byte("\n"))
	if words, isScript := strings.CutPrefix(string(line), "#!"); isScript {
		return words
	}
	return ""
}

// interpreterIn returns the program that such a line names, looking through env.
func interpreterIn(line string) string {
	for word := range strings.FieldsSeq(line) {
		if filepath.Base(word) != "env" && word[0] != '-' && !strings.Contains(word, "=") {
			return word
		}
	}
	return ""
}
