package policy

import "strings"

// IsOptional reports whether a change is one that programs try at every start and do without, as they
// must on any system that is not theirs to write. Its refusal is worth no word.
func (a Access) IsOptional() bool {
	return strings.Contains(a.Path+"/", "/__pycache__/") || // Python's compiled modules
		a.Path == "/var/cache" || Within(a.Path, "/var/cache/fontconfig") || strings.Contains(a.Path, "/.uuid") && isSystem(a.Path) || // fontconfig
		a.Op == OpMkdir && a.Path == "/usr/lib/chromium/extensions"
}
