package held

import (
	"bufio"
	"bytes"
	"encoding/hex"
	"fmt"
	"io"
	"strings"
	"testing"
)

// objectsFrom reads answers from memory, in the place of `git cat-file --batch`.
func objectsFrom(answers []byte) *objects {
	return &objects{request: io.Discard, answer: bufio.NewReader(bytes.NewReader(answers)), end: func() {}, entries: map[nameInTree]treeEntry{}}
}

func batchAnswer(kind string, data []byte) (id string, answer []byte) {
	id = objectID(40, kind, data)
	return id, fmt.Appendf(nil, "%s %s %d\n%s\n", id, kind, len(data), data)
}

// Whatever git answers, read returns only an object that has the requested hash.
func FuzzBatchAnswer(f *testing.F) {
	id, answer := batchAnswer("blob", []byte("text"))
	for _, seed := range []string{string(answer), id + " missing\n", id + " blob -2\n", id + " blob -1\n", id + " blob 4\nlies\n", id + " blob 99999999999\n"} {
		f.Add(id, []byte(seed))
	}
	f.Fuzz(func(t *testing.T, id string, answer []byte) {
		if kind, data, err := objectsFrom(answer).read(id); err == nil && objectID(len(id), kind, data) != id {
			t.Errorf("took %q for the object %q", data, id)
		}
	})
}

// A commit's tree and parents are sent back to git as requests, so each must be an object name and nothing else.
func FuzzCommit(f *testing.F) {
	name := strings.Repeat("a", 40)
	for _, seed := range []string{"tree " + name + "\nparent " + name + "\nauthor a\n\nparent x", "object " + name, "tree HEAD:%s\nparent :/text"} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		id, answer := batchAnswer("commit", data)
		tree, parents, err := objectsFrom(answer).commit(id)
		must(t, err)
		if tree != "" {
			parents = append(parents, tree)
		}
		for _, name := range parents {
			if _, err := hex.DecodeString(name); err != nil || len(name) != len(id) {
				t.Errorf("%q is no object name", name)
			}
		}
	})
}

// An entry that is found stands in the tree, in git's own encoding.
func FuzzTree(f *testing.F) {
	f.Add([]byte("100644 a b\x00"+strings.Repeat("\x00", 20)+"40000 c\x00"+strings.Repeat(" ", 20)), "c")
	f.Add([]byte("100644 a\x00short"), "a")
	f.Fuzz(func(t *testing.T, data []byte, name string) {
		id, answer := batchAnswer("tree", data)
		entry := objectsFrom(answer).lookUp(id, name)
		raw, _ := hex.DecodeString(entry.id)
		if entry != (treeEntry{}) && name != "" && !bytes.Contains(data, fmt.Appendf(nil, "%s %s\x00%s", entry.mode, name, raw)) {
			t.Errorf("found %v under %q", entry, name)
		}
	})
}

// One git serves many questions, so it must not be used again with part of an answer unread.
func TestOnlyAWholeAnswerLeavesGitRunning(t *testing.T) {
	id, answer := batchAnswer("blob", []byte("text"))
	for answer, ended := range map[string]bool{
		string(answer): false, id + " missing\n": false, id + " blob 4\nlies\n": false,
		"": true, id + " blob 9\ncut": true, id + " blob 99999999999\n": true, strings.ToUpper(id) + " blob 4\ntext\n": true,
	} {
		o := objectsFrom([]byte(answer))
		if _, _, _ = o.read(id); o.ended != ended {
			t.Errorf("after %q, ended is %v", answer, o.ended)
		}
	}
}
