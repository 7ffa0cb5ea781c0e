package held

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"ack-run/sandbox/linux"
)

// format is the version of the files in a run's "held" folder.
const format = 1

// Item is one held change. docs/held-changes.md describes how it is stored.
type Item struct {
	Path   string   `json:"-"`
	Folder folderID `json:"folder,omitzero"` // of Path

	Before *content `json:"before,omitzero"` // what the user had
	Wanted *content `json:"wanted,omitzero"` // what the run made of it
	Left   *content `json:"left,omitzero"`   // what the run left at Path, until that is taken back

	// Open says that the run may still be writing, so Wanted and Left may be behind.
	Open bool `json:"open,omitzero"`

	// Add and Drop, in git's syntax, stand in for Wanted where only some settings of a file are held.
	Add  []byte `json:"add,omitzero"`
	Drop []byte `json:"drop,omitzero"`
}

func (i *Item) isHeld() bool { return i.Wanted != nil || i.Open || len(i.Add) > 0 }

// isInPlace reports whether the run's version may stand at Path.
func (i *Item) isInPlace() bool { return i.Open || i.Left != nil && i.Wanted != nil }

type storedItem struct {
	Format int    `json:"format"`
	Path   string `json:"path"` // quoted as in Go, because JSON cannot hold every file name
	*Item
}

// store is the folder of a run's items.
type store string

func storeOf(runDir string) store { return store(filepath.Join(runDir, "held")) }

func (s store) file(path string) string {
	sum := sha256.Sum256([]byte(path))
	return filepath.Join(string(s), hex.EncodeToString(sum[:16])+".json")
}

func (s store) save(item *Item) error {
	data, err := json.Marshal(storedItem{format, strconv.Quote(item.Path), item})
	if err != nil {
		return err
	}
	if err := os.MkdirAll(string(s), 0o700); err != nil {
		return err
	}
	return linux.WriteAtomic(unix.AT_FDCWD, s.file(item.Path), data, 0o600)
}

func (s store) remove(path string) error {
	if err := os.Remove(s.file(path)); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// move gives items new paths. One may take the path of another. The old records of the kept paths stay too.
func (s store) move(newPaths map[*Item]string, kept ...string) (err error) {
	vacated := map[string]bool{}
	for item, path := range newPaths {
		vacated[item.Path], item.Path = true, path
		err, kept = errors.Join(err, s.save(item)), append(kept, path)
	}
	for _, path := range kept {
		delete(vacated, path)
	}
	for path := range vacated {
		err = errors.Join(err, s.remove(path))
	}
	return err
}

// load returns the items that it can read, in path order, even with an error.
func (s store) load() ([]*Item, error) {
	entries, err := os.ReadDir(string(s))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	var items []*Item
	for _, entry := range entries {
		if name := filepath.Join(string(s), entry.Name()); strings.HasSuffix(name, ".json") {
			if item, failure := loadItem(name); failure == nil {
				items = append(items, item)
			} else {
				err = errors.Join(err, fmt.Errorf("read %q: %w", name, failure))
			}
		}
	}
	slices.SortFunc(items, func(a, b *Item) int { return strings.Compare(a.Path, b.Path) })
	return items, err
}

func loadItem(name string) (*Item, error) {
	data, err := os.ReadFile(name)
	if err != nil {
		return nil, err
	}
	stored := storedItem{Item: &Item{}}
	if err := json.Unmarshal(data, &stored); err != nil {
		return nil, err
	}
	if stored.Format != format {
		return nil, fmt.Errorf("its format is %d, and this ack-run reads %d", stored.Format, format)
	}
	stored.Item.Path, err = strconv.Unquote(stored.Path)
	return stored.Item, err
}
