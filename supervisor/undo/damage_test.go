package undo

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"ack-run/policy"
)

func (r *rig) inJournal(name string) string { return filepath.Join(r.runDir, folderName, name) }

func (r *rig) damage() *Damage {
	r.Helper()
	damage, err := r.history().Damage()
	r.must(err)
	return damage
}

// Wherever a journal is cut or has a wrong byte, that is reported, and still is after an undo.
func TestNoDamageToAJournalGoesUnnoticed(t *testing.T) {
	r := newRig(t)
	r.user("f", "first")
	r.write("f", "run")
	r.write("new", "run")
	r.end()
	if damage := r.damage(); damage != nil {
		t.Fatalf("a sound journal has %+v", damage)
	}
	whole, err := os.ReadFile(r.inJournal(logName))
	r.must(err)
	for at := range whole {
		flipped := slices.Clone(whole)
		flipped[at] ^= 0x10
		for _, content := range [][]byte{whole[:at], flipped} {
			r.must(errors.Join(os.WriteFile(r.inJournal(logName), content, 0o600), os.RemoveAll(r.inJournal(logName+damagedSuffix))))
			for range 2 {
				h, err := Open(r.runDir, policy.Places{})
				if errors.Is(err, ErrNoChanges) {
					t.Fatalf("with damage at byte %d: %v", at, err)
				} else if err != nil {
					continue
				}
				if damage, err := h.Damage(); damage == nil || err != nil {
					t.Fatalf("damage at byte %d of %d gives %v, %v", at, len(content), damage, err)
				}
				h.Close()
			}
		}
	}
}

func TestALostJournalIsNotARunWithoutChanges(t *testing.T) {
	r := newRig(t)
	r.write("new", "run")
	r.end()
	r.must(os.Remove(r.inJournal(logName)))
	if _, err := Open(r.runDir, policy.Places{}); err == nil || errors.Is(err, ErrNoChanges) {
		t.Fatal(err)
	}
}

func TestTheSoundPartOfACutJournalIsUndone(t *testing.T) {
	r := newRig(t)
	r.user("f", "first", "g", "first")
	r.rm("f")
	cut := r.journal.storage.log.end
	r.rm("g")
	r.end()
	r.must(os.Truncate(r.inJournal(logName), cut+5))
	r.undoCleanly(Choice{All: true})
	r.wantFiles("f", "first")
	damage := r.damage()
	if damage == nil || len(damage.Orphans) != 1 {
		t.Fatalf("the damage is %+v", damage)
	}
	if data, _ := os.ReadFile(damage.Orphans[0]); string(data) != "first" {
		t.Errorf("the orphan holds %q", data)
	}
}

func TestARecordThatAKillCutShortIsNoDamage(t *testing.T) {
	r := newRig(t)
	r.user("f", "first")
	r.rm("f")
	crash(r.journal)
	whole, err := os.ReadFile(r.inJournal(logName))
	r.must(err)
	r.must(os.WriteFile(r.inJournal(logName), append(whole, whole[headerSize:][:12]...), 0o600))
	r.undoCleanly(Choice{All: true})
	if r.wantFiles("f", "first"); r.damage() != nil {
		t.Error(r.damage())
	}
}

func TestARunThatThePowerCutIsSaidToBeIncomplete(t *testing.T) {
	r := newRig(t)
	r.write("new", "run")
	crash(r.journal)
	log, err := os.OpenFile(r.inJournal(logName), os.O_WRONLY, 0)
	r.must(err)
	defer log.Close()
	_, err = log.WriteAt(header{Length: int64(headerSize), Boot: currentBoot() + 1}.encode(), int64(magicSize))
	if r.must(err); r.damage() != nil {
		t.Error("a run that was killed before a reboot is damaged")
	}
	if r.must(os.Chtimes(r.inJournal(endedName), time.Time{}, time.Unix(0, 0))); r.damage() == nil {
		t.Error("a run that never ended is whole")
	}
}

func TestADamagedCopyIsNotRestored(t *testing.T) {
	for _, size := range []int{5, 3*chunkSize + 1} {
		r := newRig(t)
		r.user("f", strings.Repeat("x", size))
		r.write("f", strings.Repeat("y", size))
		r.end()
		copies, err := filepath.Glob(r.inJournal("*" + copySuffix))
		r.must(errors.Join(err, os.WriteFile(copies[0], make([]byte, size), 0o600)))
		r.wantLeft(r.undo(Choice{All: true, Force: true}), map[string]Obstacle{"f": Damaged})
		r.wantFiles("f", strings.Repeat("y", size))
	}
}

func TestAChecksumDoesNotDependOnHoles(t *testing.T) {
	data := slices.Concat([]byte("start"), make([]byte, 3*chunkSize), []byte("middle"), make([]byte, 2*chunkSize))
	r := newRig(t)
	r.user("dense", string(data))
	dense, err := os.Open(r.path("dense"))
	r.must(err)
	defer dense.Close()
	sparse, err := os.Create(r.path("sparse"))
	r.must(err)
	defer sparse.Close()
	want, err := copyData(sparse, dense, int64(len(data)))
	r.must(err)
	got, err := checksumOf(sparse, int64(len(data)))
	found, _ := stateOfFd(int(sparse.Fd()))
	if err != nil || got != want || r.read("sparse") != string(data) || found.holes == 0 {
		t.Errorf("the sums are %x and %x, with %d bytes of holes: %v", got, want, found.holes, err)
	}
}

func TestCopiesOfWorkReachTheDiskSoonAndAtTheEnd(t *testing.T) {
	for _, finish := range []func(*rig){(*rig).end, func(r *rig) { r.journal.syncTimer.Reset(0) }} {
		r := newRig(t)
		r.user("f", "first")
		r.write("f", "run")
		copies, err := filepath.Glob(r.inJournal("*" + copySuffix))
		r.must(err)
		finish(r)
		for _, file := range []string{copies[0], r.inJournal(logName), r.inJournal(".")} {
			for deadline := time.Now().Add(10 * time.Second); ; time.Sleep(time.Millisecond) {
				if _, done := synced.Load(file); done {
					break
				} else if time.Now().After(deadline) {
					t.Fatal(file, "was not synced")
				}
			}
		}
	}
}

func TestAModeThatAKillLeftWideIsPutBack(t *testing.T) {
	r := newRig(t)
	r.user("closed", "first")
	r.must(os.Chmod(r.path("closed"), 0o200))
	before := r.tree()
	r.write("new", "run")
	held, err := openHost(r.path("closed"), unix.O_PATH)
	r.must(err)
	defer unix.Close(held)
	r.journal.locked(func() { r.journal.storage.grant(held, r.path("closed"), unix.S_IRUSR) })
	crash(r.journal)
	r.undoCleanly(Choice{All: true})
	r.wantTree(before)
}

func TestAJournalOfFormatOneIsUndoneAndKeepsItsFormat(t *testing.T) {
	r := newRig(t)
	r.user("edited", "first", "d/deleted", "first")
	before := r.tree()
	r.write("edited", "run")
	r.rm("d")
	r.end()
	after := r.tree()
	old := []byte(magicPrefix + "1\n")
	h := r.history()
	r.must(h.lock())
	r.must(h.storage.log.each(0, func(record *record) { old = append(old, record.encode(nil, 1)...) }))
	h.storage.log.unlock()
	r.must(errors.Join(os.WriteFile(r.inJournal(logName), old, 0o600), os.Remove(r.inJournal(endedName))))
	r.undoCleanly(Choice{All: true})
	r.wantTree(before)
	r.undoCleanly(Choice{Steps: []policy.Step{-1}})
	r.wantTree(after)
	now, err := os.ReadFile(r.inJournal(logName))
	if r.must(err); !bytes.HasPrefix(now, old) || r.damage() != nil {
		t.Errorf("the journal starts with %.30q, and its damage is %+v", now, r.damage())
	}
	r.must(os.WriteFile(r.inJournal(logName), fmt.Append(nil, magicPrefix, currentFormat+1, "\n"), 0o600))
	if _, err := Open(r.runDir, policy.Places{}); err == nil || !strings.Contains(err.Error(), "this version") {
		t.Errorf("a later format gives %v", err)
	}
}

func FuzzDecode(f *testing.F) {
	attrs := decodedAttributes{1, 2, map[string]string{"user.a": "b"}}.encode()
	seed := record{stamp: 7, kind: kindMove, step: -1, path: "/a\xff", newPath: "/b", at: state{mode: unix.S_IFLNK, target: "t", attrs: attrs}}
	f.Add(seed.encode(nil, 1)[frameSize:])
	f.Add(seed.encode(nil, 2)[frameSize:])
	f.Fuzz(func(t *testing.T, body []byte) {
		parseEvents(body, func(writeEvent) {})
		if r, ok := decode(body); ok {
			newModel().apply(&r)
			r.at.attrs.decode()
			if again, ok := decode(r.encode(nil, currentFormat)[frameSize:]); !ok || again != r {
				t.Fatalf("%+v became %+v", r, again)
			}
		}
	})
}

func TestAJournalThatIsJustBeingMadeIsNotMissing(t *testing.T) {
	folder := t.TempDir()
	for _, c := range []struct {
		file    string
		missing bool
	}{{".draft", false}, {"saved", true}, {logName, false}} {
		if err := os.WriteFile(folder+"/"+c.file, nil, 0o600); err != nil {
			t.Fatal(err)
		}
		if err := whyNoJournal(folder); errors.Is(err, ErrNoChanges) == c.missing {
			t.Errorf("with %s: %v", c.file, err)
		}
	}
}
