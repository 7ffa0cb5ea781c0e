package compose

import (
	"errors"
	"io/fs"

	"ack-run/overlay/harness"
	"ack-run/overlay/source"
	"ack-run/policy"
)

// addSettingsOrBuiltIn adds a persona's settings. If it is a project's persona that has the name of a
// built-in one and sets no policy, it gets that one's policy: a project that only words its own "dev"
// must not open what dev closes. It reports whether that happened. The caller's own gets a warning instead.
func (c *composer) addSettingsOrBuiltIn(entry Entry, outer chain) (inherited bool, err error) {
	c.hasBuiltIn = c.hasBuiltIn || entry.Root.Origin == source.BuiltIn
	if c.added[entry.Folder.Real] {
		return false, nil
	}
	policies := len(c.PolicyFrom)
	own := c.addSettingsOf(entry, outer)
	c.added[entry.Folder.Real] = true
	if own != nil && !errors.Is(own, errNoSettings) || entry.Root.Origin == source.BuiltIn || len(c.PolicyFrom) > policies {
		return false, own
	}
	// Another library reads it, so that the hash of the project's files stays the same.
	library := c.withoutProject()
	namesake, err := library.open(KindPersona, library.builtin, entry.Name)
	if errors.Is(err, fs.ErrNotExist) {
		return false, own
	}
	builtIn := library.newComposer(namesake, harness.For(""))
	if err == nil {
		err = builtIn.addPersona(namesake)
	}
	if err == nil && !entry.Folder.Project {
		if len(builtIn.PolicyFrom) > 0 {
			c.warnf(`%s has no policy, unlike the built-in persona that it hides; in its persona.json, write {"include": [{"persona": %q}]} to get that one's, or {"policy": {}}`,
				entry.Path(), entry.Name)
		}
		return false, own
	}
	if err == nil {
		c.PolicyFrom = append(c.PolicyFrom, builtIn.PolicyFrom...)
		c.Policy, err = policy.Merge(c.Policy, builtIn.Policy)
	}
	return true, err
}

// builtInDigest is what a built-in file adds to a Fingerprint. It is fixed for each path, whatever the file
// now holds. An approval is of the project's files, and must survive an upgrade of ack-run's own.
// The values are the SHA-256 sums of the first release, whose approvals hashed the content.
func builtInDigest(path string) string {
	return map[string]string{
		"built-in/blank/AGENTS.md":       "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855",
		"built-in/ci/AGENTS.md":          "df8abc7ba75d07d5eda88419a9d73c041f863ad7f8ff4548b3b991e0eed0f1bd",
		"built-in/ci/persona.json":       "8beb205f8cbd8128679a84e157579657af74df69ce489653871b08b041d1d3c6",
		"built-in/dev/AGENTS.md":         "e77de36d82c6278a71453d8619c1dae77c675cc6bbf7a7b7bdd3796652be92c3",
		"built-in/dev/persona.json":      "18982ce82a2df6d81467bbaafb8555e4d1469b5b0632b4042d689ea0dd1a3d04",
		"built-in/reviewer/AGENTS.md":    "698411881f489a4ef31c6c8a485777ce8fb11a1d33c2d42aff88350eb3ac7850",
		"built-in/reviewer/persona.json": "5ee8fba3ad204839ca617001c4b47b169b0bcffa4fba603e349975d831150aa6",
	}[path]
}
