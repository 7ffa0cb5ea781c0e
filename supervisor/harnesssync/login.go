package harnesssync

import (
	"bytes"
	"errors"

	"golang.org/x/sys/unix"

	"ack-run/overlay/harness/config"
	"ack-run/sandbox/linux"
)

// login is one file of credentials, on both sides.
type login struct {
	inside entry
	host   string

	synced               []byte // what both sides last held
	insideSeen, hostSeen version
}

// direction is which side's login is to replace the other's.
type direction int

const (
	neither direction = iota
	toHost
	toRun
)

// choose decides which way to copy. Logging out inside a run never deletes the host's login. A half-written
// file is ignored until a later poll finds it complete.
func choose(synced, inside, host []byte, insideIsNewer bool) direction {
	insideChanged := !bytes.Equal(inside, synced) && isLogin(inside, synced)
	hostChanged := !bytes.Equal(host, synced) && (host == nil || isLogin(host, synced))
	switch {
	case insideChanged && (!hostChanged || host == nil || insideIsNewer):
		return toHost
	case hostChanged:
		return toRun
	}
	return neither
}

// isLogin reports whether content is a complete login. That means valid JSON, unless the file has another
// format, as an encrypted store does.
func isLogin(content, earlier []byte) bool {
	if !bytes.HasPrefix(content, []byte("{")) && !bytes.HasPrefix(earlier, []byte("{")) {
		return len(content) > 0
	}
	parsed, err := config.Parse("", content)
	return err == nil && len(parsed) > 0
}

func (l *login) sync() error {
	insideNow, hostNow := l.inside.version(), onHost(l.host).version()
	if insideNow == l.insideSeen && hostNow == l.hostSeen {
		return nil
	}
	inside, err := l.inside.read()
	if err != nil {
		return err
	}
	host, err := onHost(l.host).read()
	if err != nil {
		return err
	}
	synced := l.synced
	switch choose(l.synced, inside, host, insideNow.modified >= hostNow.modified) {
	case toHost:
		synced, err = inside, saveOnHost(l.host, host, inside)
	case toRun:
		synced, err = host, l.giveToRun(inside, host)
	case neither:
	}
	if err == nil {
		l.synced, l.insideSeen, l.hostSeen = synced, insideNow, hostNow
	} else if errors.Is(err, linux.ErrChanged) {
		return nil // that login is the newest, and the next poll finds it
	}
	return err
}

func (l *login) giveToRun(was, content []byte) error {
	if content != nil {
		return l.inside.replace(was, content)
	}
	_ = unix.Unlinkat(l.inside.dir, l.inside.name, 0) // the run may have logged out too
	return nil
}
