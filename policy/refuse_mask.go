package policy

import (
	"fmt"
	"strconv"
	"strings"
)

// Notice tells the model, at the first masked file that a run meets, what it sees and how a value is released.
func (m *Masks) Notice(file string, layer MaskLayer) string {
	release := "If a task needs a real value, ask the user to run `ack-run allow --env NAME` outside, or to list NAME under credentials, which sends it only to the hosts named there."
	if layer == MaskedByRoot {
		release = "Only the machine's administrator can release a value."
	} else if m.judge.plan.Strict {
		release = "If a task needs a real value, ask the user to add its name to env.allow, or to credentials, which sends it only to the hosts named there."
	}
	return "The secret values in " + quote(file) + " and other masked files are placeholders. The user's file is intact: do not replace them. " +
		"Edit it as usual; a key that keeps its placeholder keeps its real value. " + release
}

func (m *Masks) rule(layer MaskLayer) string {
	if layer == MaskedByRoot {
		return "paths.mask of " + m.judge.layerText(layerRoot)
	}
	return "paths.mask of " + m.judge.layerText(layerPersona)
}

// RefuseUnmaskable refuses to open a file of which no masked copy could be made.
func (m *Masks) RefuseUnmaskable(op Op, file string, cause error) *Refusal {
	layer := m.Layer(file)
	no := &Refusal{
		What: Access{Op: op, Path: file}.describe(),
		Rule: m.rule(layer) + " covers it, and it cannot be masked: " + Printable(cause.Error()),
	}
	switch {
	case layer == MaskedByRoot:
		no.Fix = askRoot
	case m.judge.plan.Strict:
		no.Fix = "To allow it, the user can add " + quote("!"+m.judge.patternFor(file)) + " to paths.mask."
	default:
		return m.judge.withFix(no, op, file)
	}
	return no
}

// RefuseEdit refuses an edit that would lose or show a real value.
func (m *Masks) RefuseEdit(file string, cause error) *Refusal {
	return &Refusal{
		What: "save " + quote(file),
		Rule: m.rule(m.Layer(file)) + " covers it, and " + Printable(cause.Error()),
		Fix:  "The file is unchanged. Leave each placeholder whole under its own key, or replace it with a new value. To rename a secret's key, ask the user.",
	}
}

// RefuseOverlap refuses an edit that would overwrite one that the user made while the run had the file open.
func (m *Masks) RefuseOverlap(file string) *Refusal {
	return &Refusal{
		What: "save " + quote(file),
		Rule: m.rule(m.Layer(file)) + " covers it, and the user changed the same lines while it was open",
		Fix:  "The file has the user's version. Read it again, and repeat the edit.",
	}
}

// RefuseMove refuses a rename after which a file's real values would be masked less, or not at all.
func (m *Masks) RefuseMove(from, to, file string) *Refusal {
	return &Refusal{
		What: Access{Op: OpRename, Path: from, To: to}.describe(),
		Rule: m.rule(m.Layer(file)) + " hides real values in " + quote(file) + ", which the new name would show",
		Fix:  "Choose a name that is masked too, such as NAME.bak, or copy the file, which gives placeholders.",
	}
}

// RefuseUnsearched refuses to rename a folder that could not be searched for masked files.
func RefuseUnsearched(from, to string, cause error) *Refusal {
	no := refuseUnsearched(cause)
	no.What = Access{Op: OpRename, Path: from, To: to}.describe()
	return no
}

// CopiedPlaceholder tells the model that a key was saved with another key's placeholder.
func CopiedPlaceholder(file, name string) string {
	return "In " + quote(file) + ", " + strconv.Quote(name) + " was saved with another key's placeholder, not with its real value. Only the user can copy a real value."
}

// KeptFromGit tells the user that a file was put back because git holds only its masked copy.
func KeptFromGit(file string, putBack bool) string {
	text := "git stashed or committed " + quote(file) + " with placeholders for its secrets, and the run ended before it came back. "
	if putBack {
		return text + "The real file is in place again: keep it, and leave out git's copy."
	}
	return text + "The file has changed since; `ack-run undo` has the real values."
}

// StillStashed warns the user of a stash that the run has applied and kept.
func StillStashed(file string) string {
	return "a stash that the run made has " + quote(file) + " with placeholders for its secrets: if you apply it, leave that file out."
}

// LostValues tells the user which keys of a file no longer have their real values.
func LostValues(run RunID, file string, names []string) string {
	const most = 5
	list := Printable(strings.Join(names[:min(len(names), most)], ", "))
	if len(names) > most {
		list += fmt.Sprintf(" and %d more", len(names)-most)
	}
	return fmt.Sprintf("the run removed or replaced masked values in %s: %s; to get them back: ack-run undo %s --all %s",
		quote(file), list, run, Printable(ShellWords(file)))
}
