package mask

import (
	"fmt"
	"slices"
	"sort"
	"strings"
)

// Edit is an edited text with its real values back in place.
type Edit struct {
	Text    string
	Secrets []Secret // the values that were put back
	Copied  []string // the keys that were given another key's placeholder, and keep it as their value
}

// Problem says why an edit cannot be carried over to the real file.
type Problem int

const (
	// Displaced means that a placeholder was moved from its key, or took the place of another key's secret.
	Displaced Problem = iota
	// Altered means that a key's placeholder was changed, but not replaced.
	Altered
	// Exposed means that the value would stand where it is no longer masked.
	Exposed
)

// EditError refuses an edit that would lose a real value or show it.
type EditError struct {
	Name    string // the key concerned, if it has one
	Problem Problem
}

func (e *EditError) Error() string {
	subject := "a masked line"
	if e.Name != "" {
		subject = fmt.Sprintf("%q", e.Name)
	}
	switch e.Problem {
	case Displaced:
		return "a placeholder was moved to or from " + subject + ", and a real value only returns under its own key"
	case Altered:
		return "the placeholder of " + subject + " was changed in part, or had text joined to it"
	default:
		return "the real value of " + subject + " would no longer be masked"
	}
}

// Unmask puts the real value wherever a key has its own placeholder. current are the secrets that the
// real file holds now. A key that was deleted, or given a new value, loses its secret as the editor meant it to.
func (v *Vault) Unmask(file File, current []Secret, edited string) (Edit, error) {
	if len(edited) > MaxSize {
		return Edit{}, fmt.Errorf("it would be larger than %d MiB", MaxSize>>20)
	}
	u := unmasking{edited: edited, secretKeys: map[string]bool{}, kept: map[namedValue]bool{}, strays: map[namedValue]bool{}}
	last := map[string]Secret{}
	for _, secret := range current {
		u.secretKeys[secret.Name], last[secret.Name] = secret.Name != "", secret
	}
	placeholders, fields := v.find(edited), parse(file.Format, edited)
	for _, f := range fields {
		count := sort.Search(len(placeholders), func(i int) bool { return placeholders[i].start >= f.end })
		if err := u.restoreField(f, placeholders[:count]); err != nil {
			return Edit{}, err
		}
		placeholders = placeholders[count:]
	}
	for _, o := range placeholders {
		u.strays[namedValue{o.Name, o.Value}] = true
	}
	u.out.WriteString(edited[u.copied:])
	u.Text = u.out.String()
	for _, secret := range current {
		if key := (namedValue{secret.Name, secret.Value}); u.strays[key] && !u.kept[key] {
			return Edit{}, &EditError{secret.Name, Displaced}
		}
	}
	// A placeholder that runs on into other text is not found. That comes of appending to a file with no final newline.
	for _, f := range fields {
		secret, ok := last[f.name]
		if ok && !u.kept[namedValue{secret.Name, secret.Value}] && strings.Contains(f.in(edited), strings.TrimPrefix(secret.Placeholder, "#")) {
			return Edit{}, &EditError{f.name, Altered}
		}
	}
	return u.Edit, u.checkStillHidden(file)
}

// unmasking is the state of one Unmask.
type unmasking struct {
	Edit
	edited     string
	out        strings.Builder
	copied     int    // how much of edited is in out
	restored   []span // where each of Secrets lies in out
	secretKeys map[string]bool
	kept       map[namedValue]bool
	strays     map[namedValue]bool // the values whose placeholders stand somewhere else
}

// restoreField takes the placeholders that start in a field, or between it and the one before.
func (u *unmasking) restoreField(f field, placeholders []occurrence) error {
	rest := f.span // what follows the last placeholder that was restored
	altered := false
	for _, o := range placeholders {
		switch {
		case f.contains(o.span) && o.Name == f.name:
			altered = altered || isMarked(u.edited[rest.start:o.start])
			rest.start = o.end
			u.restore(f, o)
		case len(o.Placeholder) < 8 && o.span != f.span: // a short word that happens to be the same
		case u.secretKeys[f.name] && f.contains(o.span):
			return &EditError{f.name, Displaced}
		default:
			u.strays[namedValue{o.Name, o.Value}] = true
			if f.name != "" && f.contains(o.span) && !slices.Contains(u.Copied, f.name) {
				u.Copied = append(u.Copied, f.name)
			}
		}
	}
	if u.secretKeys[f.name] && (altered || isMarked(rest.in(u.edited))) {
		return &EditError{f.name, Altered}
	}
	return nil
}

// restore also brings back the quotation marks that the value needs and its placeholder does not.
func (u *unmasking) restore(f field, o occurrence) {
	replaced, quote := o.span, ""
	plain := consistsOf(o.Value, alnum+"_./+=:@-")
	if o.span == f.span && f.quote != o.quote && !plain && (f.quote == 0 || strings.ContainsAny(o.Value, "\"'`\\\r\n")) {
		if f.quote != 0 {
			replaced = span{o.start - 1, o.end + 1}
		}
		if o.quote != 0 {
			quote = string(o.quote)
		}
	}
	u.out.WriteString(u.edited[u.copied:replaced.start] + quote)
	u.restored = append(u.restored, span{u.out.Len(), u.out.Len() + len(o.Value)})
	u.out.WriteString(o.Value + quote)
	u.copied = replaced.end
	u.Secrets, u.kept[namedValue{o.Name, o.Value}] = append(u.Secrets, *o.Secret), true
}

// checkStillHidden masks the result as a later run would, which has released nothing.
func (u *unmasking) checkStillHidden(file File) error {
	if treat := file.Treat; treat != nil {
		file.Treat = func(name string) Treatment {
			if treatment := treat(name); treatment != Released {
				return treatment
			}
			return Judged
		}
	}
	spans := classify(file, u.Text)
	for i, restored := range u.restored {
		at := sort.Search(len(spans), func(i int) bool { return spans[i].end >= restored.end })
		if at == len(spans) || !spans[at].contains(restored) || spans[at].field.name != u.Secrets[i].Name {
			return &EditError{u.Secrets[i].Name, Exposed}
		}
	}
	return nil
}
