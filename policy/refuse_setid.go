package policy

import "fmt"

// SetIDDropped tells of a chmod that was made without the setuid and setgid bits.
func SetIDDropped(path string) string {
	return fmt.Sprintf("the mode of %q was set without the setuid and setgid bits, since others could run such a file with the user's rights. "+
		"That holds for every file, but not for folders. If it needs them, the user runs chmod outside.", path)
}
