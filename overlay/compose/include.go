package compose

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"

	"ack-run/overlay/source"
	"ack-run/policy"
)

const sharedFolder = ".shared"

// Include names a file of the .shared folder, or another persona.
type Include struct {
	File    string `json:"file"`
	Persona string `json:"persona"`
}

func (i Include) check() error {
	if (i.File == "") == (i.Persona == "") {
		return errors.New(`an include needs exactly one of "file" and "persona"`)
	}
	if i.File != "" && (!filepath.IsLocal(i.File) || i.File[0] == '~') {
		return fmt.Errorf("include %q leads out of the %s folder", i.File, sharedFolder)
	}
	return nil
}

// readShared reads an included file beside the persona that owns the including text.
func (l *Library) readShared(root source.Root, name string) (source.File, error) {
	file, err := l.reader.Read(root, filepath.Join(sharedFolder, name))
	if !errors.Is(err, fs.ErrNotExist) {
		return file, err
	}
	folder, _ := l.reader.List(root, filepath.Join(sharedFolder, filepath.Dir(name)))
	return file, fmt.Errorf("there is no %q in %s%s", name, root.Join(sharedFolder), policy.DidYouMean(filepath.Base(name), folder.Names))
}

// findIncluded finds a persona for a file of root. The built-in personas include only one another,
// so that a project's "dev" cannot change what "ci" means. A persona that names itself gets the one that it hides.
func (l *Library) findIncluded(root source.Root, from source.File, name string) (Entry, error) {
	if root.Origin == source.BuiltIn {
		return l.open(KindPersona, root, name)
	}
	if filepath.Dir(from.Path) != root.Join(name) {
		return l.find(name, l.personaSteps()...)
	}
	later := l.personas[slices.Index(l.personas, root)+1:]
	entry, err := l.find(name, searchStep{KindPersona, later}, searchStep{KindPersona, []source.Root{l.builtin}})
	if _, missing := errors.AsType[*NotFoundError](err); missing {
		err = fmt.Errorf("include cycle: persona %s includes itself, and hides no other of its name", name)
	}
	return entry, err
}

// chain is the files that are being included, by real path, the outermost first.
type chain []string

func (c chain) enter(file source.File, maxDepth int) (chain, error) {
	if at := slices.Index(c, file.Real); at >= 0 {
		return nil, fmt.Errorf("include cycle: %s -> %s", strings.Join(c[at:], " -> "), file.Real)
	}
	if len(c) >= maxDepth {
		return nil, &policy.HintError{
			Err: fmt.Errorf("include depth is over the limit of %d at %s", maxDepth, file.Path),
			Fix: "flatten the includes, or raise AGENT_PERSONA_INCLUDE_DEPTH",
		}
	}
	return append(slices.Clip(c), file.Real), nil
}
