package gitconfig

import (
	"bytes"
	"math/rand/v2"
	"os/exec"
	"strings"
	"testing"
)

var samples = []string{
	"\xef\xbb\xbf[Core]\r\n\tBare = false\r\n\tflag\r\n",
	"[remote \"Or\\\"ig.in\"] url = a b ; comment\n[a.B]c=\"x # y\"\\\n  z\n",
	"[a]\nb = \"\" \nc = \\t\\n\\\\\nd",
	"# [core]\n[a \"\"]b=1\n[core]pager=x\\\r\ny",
	"[a]\nb = \"open\n", "[a\n]", "[a]\nb = \\q", "[a]\n1b = c", "[a]\nb # c",
}

// list prints entries as `git config --list --null` does.
func list(entries []Entry) string {
	var out strings.Builder
	for _, entry := range entries {
		out.WriteString(entry.Key)
		if !entry.Bare {
			out.WriteString("\n" + entry.Value)
		}
		out.WriteByte(0)
	}
	return out.String()
}

// Git before 2.45 turns each blank inside a value into a space.
var blanks = strings.NewReplacer("\t", " ", "\r", " ")

func TestAgreesWithGit(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	pieces := []string{"[a]", "[b \"C\"]", "\n", "\n", "\nk", "\nk=", "=", " ", "\t", "\r", "\"", "\\", "\\\n", "#", ";", "n", "]", "["}
	texts := samples
	for range 300 {
		text := "[s]\nk="
		for range random.IntN(10) {
			text += pieces[random.IntN(len(pieces))]
		}
		texts = append(texts, text)
	}
	for _, text := range texts {
		cmd := exec.Command("git", "config", "--file", "-", "--list", "--null")
		cmd.Stdin, cmd.Dir = strings.NewReader(text), "/"
		want, gitErr := cmd.Output()
		entries, err := Parse([]byte(text))
		if (err == nil) != (gitErr == nil) || err == nil && blanks.Replace(list(entries)) != blanks.Replace(string(want)) {
			t.Errorf("%q: got %q, %v; git says %q, %v", text, list(entries), err, want, gitErr)
		}
	}
}

func TestWithoutKeepsTheRest(t *testing.T) {
	data := []byte("# mine\n[core] pager = a\\\n b\n\tbare = false ; why\n\teditor = x\n[user]\n")
	entries, err := Parse(data)
	if err != nil {
		t.Fatal(err)
	}
	if got := string(Without(data, []Entry{entries[0], entries[2]})); got != "# mine\n[core]\n\tbare = false ; why\n[user]\n" {
		t.Errorf("got %q", got)
	}
}

func FuzzParse(f *testing.F) {
	for _, sample := range samples {
		f.Add([]byte(sample))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		entries, err := Parse(append([]byte("[s]\n"), bytes.TrimPrefix(data, []byte("\xef\xbb\xbf"))...))
		if err != nil {
			return
		}
		if again, err := Parse(Format(entries)); err != nil || list(again) != list(entries) {
			t.Errorf("formatted, %q became %q, %v", list(entries), list(again), err)
		}
		if entries, err = Parse(data); err == nil && len(entries) > 0 {
			if rest, err := Parse(Without(data, entries[:1])); err != nil || list(rest) != list(entries[1:]) {
				t.Errorf("without the first, %q became %q, %v", list(entries), list(rest), err)
			}
		}
	})
}
