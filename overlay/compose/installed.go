package compose

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"ack-run/overlay/harness"
	"ack-run/overlay/harness/recipehook"
	"ack-run/overlay/source"
	"ack-run/policy"
)

// installedReader adds what install scripts have left in a folder that is laid out like .claude.
type installedReader struct {
	*composer
	root   source.Root
	config string // the folder's name in root
	owner  string
}

// CheckInstalled returns the error that AddInstalled would, for a persona with nothing else.
func CheckInstalled(installs []Install, dir, config string) error {
	blank := new(Library).newComposer(Entry{}, harness.Adapter{}).Persona
	blank.Installs = installs
	return blank.AddInstalled(dir, config)
}

// AddInstalled adds the skills, commands, rules, sub-agents and hooks in the folder config of dir. The scripts
// that wrote them are untrusted, so every link must end inside dir.
func (p *Persona) AddInstalled(dir, config string) error {
	r := installedReader{
		composer: &composer{Library: &Library{reader: source.NewReader(policy.Places{})}, Persona: p},
		root:     source.Root{Origin: source.Repo, Path: dir, Bound: dir}, config: config, owner: p.Installer(),
	}
	err := errors.Join(
		r.addAll("skill", &p.Skills), r.addAll("command", &p.Commands), r.addAll("agent", &p.Extras.Agents),
		r.ifPresent("rules", r.addRules), r.ifPresent("CLAUDE.md", r.addRules), r.ifPresent("settings.json", r.addSettings),
	)
	if err != nil {
		return fmt.Errorf("the result of %s: %s", r.owner, err.Error()) // the reader's hints are about personas
	}
	for _, install := range p.Installs {
		r.expect(install, "skill", install.Skills)
		r.expect(install, "command", install.Commands)
	}
	return nil
}

func (r installedReader) ifPresent(name string, add func(path string) error) error {
	folder, err := r.reader.List(r.root, r.config)
	if err != nil || !folder.Has(name) {
		return err
	}
	return add(filepath.Join(r.config, name))
}

func (r installedReader) addAll(kind string, assets *[]harness.Asset) error {
	dir := filepath.Join(r.config, kind+"s")
	folder, err := r.reader.List(r.root, dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	for _, name := range slices.DeleteFunc(slices.Clone(folder.Names), isLitter) {
		if err := r.claim(kind, name, r.owner); err != nil {
			return err
		}
		if err := r.addAsset(dir, name, assets); err != nil {
			return err
		}
	}
	return nil
}

// addAsset copies a file or folder. Packages can be many thousands of files, so the copy links to those.
func (r installedReader) addAsset(dir, name string, assets *[]harness.Asset) error {
	const packages = "node_modules"
	if folder, _ := r.reader.List(r.root, filepath.Join(dir, name)); folder.Has(packages) { // a file has no entries
		*assets = append(*assets, harness.Asset{Path: filepath.Join(name, packages), Link: filepath.Join(folder.Real, packages)})
	}
	isLeftOut := func(name string) bool { return isLitter(name) || name == packages }
	return r.walkExcept(r.root, filepath.Join(dir, name), isLeftOut, func(below string, file source.File) error {
		*assets = append(*assets, assetOf(filepath.Join(name, below), file))
		return nil
	})
}

func (r installedReader) addRules(path string) error { return r.addRulesAt(r.root, path, r.owner) }

// addSettings takes the hooks and the status line. Nobody has reviewed the file, and other settings could
// send the login elsewhere.
func (r installedReader) addSettings(path string) error {
	file, err := r.reader.Read(r.root, path)
	if err != nil {
		return err
	}
	var settings map[string]json.RawMessage
	var hooks struct{ Hooks recipeHooks }
	if err := errors.Join(json.Unmarshal(file.Data, &settings), json.Unmarshal(file.Data, &hooks)); err != nil {
		return fmt.Errorf("%s: %w", file.Path, err)
	}
	for _, event := range slices.Sorted(maps.Keys(hooks.Hooks)) {
		for _, entry := range hooks.Hooks[event] {
			listed, err := entry.list(recipehook.Hook{Event: event, From: r.owner})
			if err = cmp.Or(err, checkEvent(event)); err != nil {
				r.warnf("a %s hook of %s is left out: %v", event, r.owner, err)
			} else {
				r.Extras.Hooks = append(r.Extras.Hooks, listed...)
			}
		}
	}
	const statusLine = "statusLine"
	if line := settings[statusLine]; line != nil && r.Extras.Settings[statusLine] == nil {
		r.Extras.Settings[statusLine] = line
	}
	maps.DeleteFunc(settings, func(key string, _ json.RawMessage) bool {
		return key == "hooks" || key == statusLine || key == "$schema"
	})
	if len(settings) > 0 {
		r.warnf(`the settings %s of %s are left out; put those that you want under "settings" in the stack`,
			strings.Join(slices.Sorted(maps.Keys(settings)), ", "), r.owner)
	}
	return nil
}

func (r installedReader) expect(install Install, kind string, names []string) {
	missing := slices.DeleteFunc(slices.Clone(names), func(name string) bool { return r.Owner(kind, name)+r.Owner(kind, name+".md") != "" })
	if len(missing) > 0 {
		r.warnf("recipe %s expects a %s that its script did not deliver: %s", install.Recipe, kind, strings.Join(missing, ", "))
	}
}
