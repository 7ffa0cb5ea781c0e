package compose

import (
	"embed"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

//go:embed all:scaffold
var scaffoldFiles embed.FS

//go:embed scaffold/.shared/meta.AGENTS.md
var metaTemplate string

// Scaffold makes a .personas folder in dir, and returns the files that it created. It changes no
// file that is there, and follows no link out of dir.
func Scaffold(dir string) (created []string, err error) {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return nil, err
	}
	defer root.Close()
	err = fs.WalkDir(scaffoldFiles, "scaffold", func(path string, entry fs.DirEntry, err error) error {
		name := ".personas" + strings.TrimPrefix(path, "scaffold")
		if err != nil {
			return err
		}
		if !entry.IsDir() {
			if err = createFrom(root, name, path); err == nil {
				created = append(created, filepath.Join(dir, name))
			}
			return ignoreExisting(err)
		}
		// A persona that is there stays whole: a persona.json added to it would change its policy.
		err = root.Mkdir(name, 0o777)
		if errors.Is(err, fs.ErrExist) && !strings.HasPrefix(filepath.Base(name), ".") {
			return fs.SkipDir
		}
		return ignoreExisting(err)
	})
	return created, err
}

func createFrom(root *os.Root, name, embedded string) error {
	data, err := scaffoldFiles.ReadFile(embedded)
	if err != nil {
		return err
	}
	file, err := root.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	if err != nil {
		return err
	}
	_, err = file.Write(data)
	return errors.Join(err, file.Close())
}

func ignoreExisting(err error) error {
	if errors.Is(err, fs.ErrExist) {
		return nil
	}
	return err
}
