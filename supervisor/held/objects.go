package held

import (
	"bufio"
	"bytes"
	"crypto/sha1"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"strings"
)

var errNoObject = errors.New("no such object")

// objects reads from `git cat-file --batch`. It checks each object against its name, which git does not:
// the run can write the object store.
type objects struct {
	request io.Writer
	answer  *bufio.Reader
	end     func() // kills git
	ended   bool
	entries map[nameInTree]treeEntry
}

type nameInTree struct{ tree, name string }

type treeEntry struct{ mode, id string }

// objectID names an object by the hash whose names have so many digits.
func objectID(digits int, kind string, data []byte) string {
	hash := sha1.New()
	if digits == 2*sha256.Size {
		hash = sha256.New()
	}
	fmt.Fprintf(hash, "%s %d\x00", kind, len(data))
	hash.Write(data)
	return hex.EncodeToString(hash.Sum(nil))
}

func startObjects(cmd *exec.Cmd) (*objects, error) {
	request, err := cmd.StdinPipe()
	if err != nil {
		return nil, err
	}
	answer, err := cmd.StdoutPipe()
	if err != nil {
		return nil, err
	}
	end := func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
	}
	return &objects{request: request, answer: bufio.NewReader(answer), end: end, entries: map[nameInTree]treeEntry{}}, start(cmd)
}

// close accepts nil.
func (o *objects) close() {
	if o != nil && !o.ended {
		o.ended = true
		o.end()
	}
}

// read ends git if an answer cannot be read whole, since its rest would be taken for the next.
func (o *objects) read(id string) (kind string, data []byte, err error) {
	_, errRequest := fmt.Fprintln(o.request, id)
	header, errAnswer := o.answer.ReadString('\n')
	if err := errors.Join(errRequest, errAnswer); err != nil {
		o.close()
		return "", nil, err
	} else if header == id+" missing\n" {
		return "", nil, errNoObject
	}
	var named string
	var size uint
	if _, err := fmt.Sscanf(header, "%s %s %d", &named, &kind, &size); err != nil || named != id || size > maxSize {
		o.close()
		return "", nil, errNoObject
	}
	data = make([]byte, size+1)
	if _, err := io.ReadFull(o.answer, data); err != nil {
		o.close()
		return "", nil, err
	}
	if objectID(len(id), kind, data[:size]) != id {
		return "", nil, errNoObject
	}
	return kind, data[:size], nil
}

func (o *objects) has(entry treeEntry) bool {
	_, _, err := o.read(entry.id)
	return err == nil
}

// commit returns a commit's tree and parents. A tag has no tree, and what it names is its parent.
func (o *objects) commit(id string) (tree string, parents []string, err error) {
	kind, data, err := o.read(id)
	if kind != "commit" && kind != "tag" {
		return "", nil, err
	}
	for line := range strings.Lines(string(data)) {
		field, value, _ := strings.Cut(strings.TrimSpace(line), " ")
		if _, err := hex.DecodeString(value); err != nil || len(value) != len(id) {
			field = "" // git would take anything else for an expression, such as a branch's name
		}
		switch field {
		case "tree":
			tree = value
		case "parent", "object":
			parents = append(parents, value)
		default:
			return tree, parents, nil
		}
	}
	return tree, parents, nil
}

// lookUp returns the entry at a path below a tree, or the zero entry.
func (o *objects) lookUp(tree, path string) treeEntry {
	entry := treeEntry{"40000", tree}
	for name := range strings.SplitSeq(path, "/") {
		if entry.mode != "40000" || entry.id == "" {
			return treeEntry{}
		}
		key := nameInTree{entry.id, name}
		if _, known := o.entries[key]; !known {
			_, data, _ := o.read(entry.id)
			o.entries[key] = findInTree(data, name, len(entry.id)/2)
		}
		entry = o.entries[key]
	}
	return entry
}

func findInTree(data []byte, name string, idSize int) treeEntry {
	for {
		head, rest, ok := bytes.Cut(data, []byte{0})
		if !ok || len(rest) < idSize {
			return treeEntry{}
		}
		if mode, found, _ := bytes.Cut(head, []byte(" ")); string(found) == name {
			return treeEntry{string(mode), hex.EncodeToString(rest[:idSize])}
		}
		data = rest[idSize:]
	}
}
