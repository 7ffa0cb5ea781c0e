package harness

// ByFileName maps the names of the harnesses' programs to their entries in Names. npm installs a
// native program as NAME.exe, on Linux too.
func ByFileName() map[string]string {
	files := map[string]string{}
	for _, s := range specs() {
		for _, name := range s.executables {
			files[name], files[name+".exe"] = s.name, s.name
		}
	}
	return files
}
