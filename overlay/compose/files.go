package compose

import "ack-run/overlay/source"

// Files returns every file that the library has read so far.
func (l *Library) Files() []source.File { return l.reader.Files() }
