package undo

import (
	"cmp"
	"crypto/sha256"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"ack-run/supervisor/floor/overwrite"
)

// assessment says which of a stopped step's records were destructive.
type assessment struct {
	Sweep
	lone     *loneDeletions
	from     int64          // the offset of the step's first record
	runStart stamp          // of the first record of all
	chosen   map[stamp]bool // but for the lone deletions
	unsaved  []string       // wiped, with no copy of what they last held
	edited   []string
	beganLog bool // a record has flagAppends
}

func (a assessment) isChosen(r *record) bool {
	return a.chosen[r.stamp] || a.lone.has(r) && a.isSweptAway(r)
}

// isSweptAway is for the removal of something that is older than the step. The harness's own is housekeeping.
func (s Sweep) isSweptAway(r *record) bool {
	return r.step == s.Step && (!r.has(flagHarness) || r.pid == s.Pid)
}

// assessor replays a step's records, and gathers what it did to each file and each name.
type assessor struct {
	assessment
	storage *storage
	gitDirs []string

	model    *model
	files    map[*object]*fileHistory
	latest   map[int]*object     // what each process last changed
	removals map[*dentry][]stamp // the last removal from each name, with the renames that led from there to it
	replaced map[*dentry]replacement
}

// fileHistory is what a step did to one object.
type fileHistory struct {
	maker      int // 0 if it is older than the step
	made       stamp
	changes    []fileChange // its writes, attribute changes and renames, in order
	streak     []stamp      // those since its last write that one process made in a row
	streakFrom *dentry      // its name before the renames among those
	removal    *fileChange
}

func (h *fileHistory) wasRenamedAfterWrite() bool {
	written := slices.IndexFunc(h.changes, func(c fileChange) bool { return c.kind == kindWrite })
	return written >= 0 && slices.ContainsFunc(h.changes[written:], func(c fileChange) bool { return c.kind == kindMove })
}

func (h *fileHistory) wasRenamedByWriter() bool {
	writer := 0
	for _, c := range h.changes {
		if c.kind == kindWrite {
			writer = c.pid
		} else if c.kind == kindMove && c.pid == writer {
			return true
		}
	}
	return false
}

// fileChange is the part of a record that an assessment needs.
type fileChange struct {
	stamp   stamp
	kind    kind
	pid     int
	path    string
	was     state
	saved   []saved
	history bool // it is one of the harness's own records
	adopted bool // the supervisor has replaced the file since
}

// replacement is a file that lost its name to another, by a rename or by a delete and a create.
type replacement struct{ old, next *object }

// assessSweep picks the records to take back.
func assessSweep(storage *storage, sweep Sweep, gitDirs []string) (assessment, error) {
	a := assessor{
		assessment: assessment{Sweep: sweep}, storage: storage, gitDirs: gitDirs, model: newModel(), files: map[*object]*fileHistory{},
		latest: map[int]*object{}, removals: map[*dentry][]stamp{}, replaced: map[*dentry]replacement{},
	}
	var err error
	if a.from, err = storage.log.scan(0, func(r *record, _ int64) bool {
		a.runStart = cmp.Or(a.runStart, r.stamp)
		return r.step != sweep.Step
	}); err != nil {
		return assessment{}, err
	}
	if a.lone, err = findLoneDeletions(storage.log, a.from, func(r *record) bool { return sweep.isSweptAway(r) && storage.isFreeForFolder(r.path) }); err != nil {
		return assessment{}, err
	}
	if err := storage.log.each(a.from, a.take); err != nil {
		return assessment{}, err
	}
	a.chosen = map[stamp]bool{}
	for _, stamps := range a.removals {
		a.choose(stamps...)
	}
	a.chooseOverwrites()
	for o, file := range a.files {
		a.judgeModeAndName(o, file)
		a.reportIfLeftOut(o, file)
	}
	return a.assessment, nil
}

func (a *assessor) choose(stamps ...stamp) {
	for _, s := range stamps {
		a.chosen[s] = true
	}
}

func (a *assessor) historyOf(o *object) *fileHistory {
	if a.files[o] == nil {
		a.files[o] = &fileHistory{}
	}
	return a.files[o]
}

func (a *assessor) take(r *record) {
	a.beganLog = a.beganLog || r.has(flagAppends)
	if a.lone.has(r) {
		delete(a.latest, r.pid)
		return
	}
	e := a.model.apply(r)
	// Package held opens a file once more before it puts another in its place. It keeps what the run had written.
	if file := a.files[e.subject]; r.kind == kindAdopt && file != nil && len(file.changes) > 0 {
		file.changes[len(file.changes)-1].adopted = true
	}
	if r.step != a.Step || !r.kind.isChange() && r.kind != kindMember || e.subject == nil {
		return
	}
	file := a.historyOf(e.subject)
	now := fileChange{r.stamp, r.kind, r.pid, r.path, r.at, r.savedFiles(), r.has(flagHistory), false}
	if last := len(file.changes) - 1; a.latest[r.pid] != e.subject || last >= 0 && file.changes[last].pid != r.pid {
		file.streak, file.streakFrom = nil, nil
	}
	a.latest[r.pid] = e.subject
	switch r.kind {
	case kindMake:
		a.takeMake(r, file, e.rebinds[0])
	case kindRemove:
		a.takeRemove(r, file, e.rebinds[0])
		file.removal = &now
	case kindMove:
		a.takeMove(r, file, e)
		file.changes = append(file.changes, now)
	case kindWrite, kindMember:
		now.kind = kindWrite
		file.changes, file.streak, file.streakFrom = append(file.changes, now), nil, nil
	case kindAlter:
		if file.changes = append(file.changes, now); file.maker == 0 {
			file.streak = append(file.streak, r.stamp)
		}
	default:
	}
}

func (a *assessor) takeMake(r *record, file *fileHistory, at rebind) {
	if r.recreates != 0 { // an earlier rescue has brought it back
		*file = fileHistory{maker: file.maker, made: file.made}
		delete(a.replaced, at.dentry)
	} else if *file = (fileHistory{maker: r.pid, made: r.stamp}); a.replaced[at.dentry].old != nil {
		a.replaced[at.dentry] = replacement{a.replaced[at.dentry].old, at.after}
	}
	delete(a.removals, at.dentry)
}

// takeRemove leaves out a process that is clearing up after itself, as with a temporary file.
func (a *assessor) takeRemove(r *record, file *fileHistory, at rebind) {
	if file.maker != r.pid && !r.has(flagHarness) || r.pid == a.Pid && (file.maker == 0 || !IsTransient(r.path)) {
		from := cmp.Or(file.streakFrom, at.dentry) // shred gives every file the same last name
		if a.removals[from] = append(file.streak, r.stamp); a.replaced[from].next == nil {
			a.replaced[from] = replacement{old: at.before}
		}
	}
}

func (a *assessor) takeMove(r *record, file *fileHistory, e effect) {
	if e.other != nil {
		a.historyOf(e.other).removal = &fileChange{r.stamp, kindMove, r.pid, r.newPath, r.over, r.savedFiles(), r.has(flagHistory), false}
		a.replaced[e.rebinds[1].dentry] = replacement{e.other, e.subject}
	} else if file.maker != r.pid {
		file.streak, file.streakFrom = append(file.streak, r.stamp), cmp.Or(file.streakFrom, e.rebinds[0].dentry)
	}
	if r.pid == a.Pid && a.Renames && file.maker == 0 {
		a.removals[e.rebinds[0].dentry] = []stamp{r.stamp}
	}
}

// reportIfLeftOut is a check on the rules above. An older file that one process wrote to and renamed, and
// that is gone, must be chosen or have a successor under its first name.
func (a *assessor) reportIfLeftOut(o *object, file *fileHistory) {
	if file.maker != 0 || o.alive() || len(file.changes) == 0 || file.changes[0].history {
		return
	}
	chosen := slices.ContainsFunc(file.changes, func(c fileChange) bool { return a.chosen[c.stamp] }) || file.removal != nil && a.chosen[file.removal.stamp]
	first := file.changes[0].path
	if found, _ := a.storage.lookAt(first); !chosen && !found.exists() && !IsTransient(first) && file.wasRenamedByWriter() {
		a.unsaved = append(a.unsaved, first)
	}
}

// judgeModeAndName takes back a chmod that has locked the owner out, and a shredder's renames of one of git's files, whose
// content package held may have kept intact. Other changes of mode, and renames, count as edits.
func (a *assessor) judgeModeAndName(o *object, file *fileHistory) {
	stays := slices.DeleteFunc(slices.Clone(file.changes), func(c fileChange) bool { return c.kind == kindWrite || a.chosen[c.stamp] })
	if file.maker != 0 || len(stays) == 0 || !o.alive() && (file.removal == nil || !a.chosen[file.removal.stamp]) {
		return
	}
	now, _ := a.present(o)
	needed := uint32(unix.S_IRUSR)
	if o.isDir() {
		needed |= unix.S_IXUSR
	}
	for _, c := range stays {
		inGit := InGit(c.path, a.gitDirs)
		// Git renames what it has just made, and the log of a branch that gets a new name.
		displaces := inGit && c.kind == kindMove && !strings.Contains(c.path, "/logs/refs/")
		switch {
		case c.kind == kindAlter && c.was.mode&needed == needed && now.was.mode&needed != needed, displaces && file.wasRenamedAfterWrite():
			a.choose(c.stamp)
		case c.history:
		case displaces, !inGit && (c.kind == kindMove || c.was.mode != now.was.mode):
			a.edited = append(a.edited, c.path)
		}
	}
}

// candidate is a file whose content the step has changed, with the records that take each change back.
type candidate struct {
	path     string
	isNew    bool
	versions []fileChange // oldest first; the last is the present one, which may be on the host
	least    overwrite.Kind
	undo     func(version int)
}

// chooseOverwrites adds the writes and replacements that destroyed a file's content.
func (a *assessor) chooseOverwrites() {
	// One rewritten file may be work. Several that now hold the same text are not.
	const sameTextInSweep = 3
	byText := map[[sha256.Size]byte][]candidate{}
	for _, c := range a.candidates() {
		samples := a.samples(c)
		if last := len(samples) - 1; c.least == overwrite.Wiped && !c.isNew && overwrite.Classify(samples[last-1], samples[last]) == overwrite.Rewritten {
			text := sha256.Sum256(samples[last].Start)
			byText[text] = append(byText[text], c)
		} else {
			a.decide(c, samples)
		}
	}
	for _, alike := range byText {
		for _, c := range alike {
			if len(alike) >= sameTextInSweep {
				c.least = overwrite.Rewritten
			}
			a.decide(c, a.samples(c))
		}
	}
}

func (a *assessor) decide(c candidate, samples []overwrite.Sample) {
	good := overwrite.LastGood(samples, c.least)
	if good < len(samples)-1 && samples[good].Missing {
		a.unsaved = append(a.unsaved, c.path)
		for good >= 0 && samples[good].Missing { // an older version is better than none
			good--
		}
	}
	switch {
	case good < 0:
		return
	case good < len(samples)-1:
		c.undo(good)
	}
	same := c.versions[0].was.sameData(c.versions[good].was) || overwrite.Identical(samples[0], samples[good])
	if !same && !c.isNew && !c.versions[0].history && !InGit(c.path, a.gitDirs) {
		a.edited = append(a.edited, c.path)
	}
}

func (a *assessor) candidates() (all []candidate) {
	for o, file := range a.files {
		if c, written := a.writtenInPlace(o, file); written {
			all = append(all, c)
		}
	}
	for at, r := range a.replaced {
		if c, replaced := a.replacedAt(at, r); replaced {
			all = append(all, c)
		}
	}
	return all
}

// present is a file as it is now, or as it was removed if that is to be taken back.
func (a *assessor) present(o *object) (fileChange, bool) {
	if file := a.historyOf(o); !o.alive() && file.removal != nil {
		return *file.removal, a.chosen[file.removal.stamp] && file.removal.was.isRegular()
	}
	path := o.home().path()
	found, err := a.storage.lookAt(path)
	return fileChange{path: path, was: found}, o.alive() && err == nil && found.isRegular()
}

func (a *assessor) writtenInPlace(o *object, file *fileHistory) (c candidate, written bool) {
	var indexes []int // of each version's record, in file.changes
	writer := 0
	for i, w := range file.changes {
		if w.kind != kindWrite {
			continue
		}
		if last := len(c.versions) - 1; last < 0 || w.saved != nil || !w.adopted && !w.was.sameData(c.versions[last].was) {
			c.versions, indexes = append(c.versions, w), append(indexes, i)
		}
		writer = w.pid
	}
	if c.versions == nil {
		return c, false
	}
	now, exists := a.present(o)
	// Shredders that run side by side rename their files over each other, and delete each other's.
	if !o.alive() && file.removal != nil && file.maker != writer && file.wasRenamedAfterWrite() {
		exists = file.removal.was.isRegular()
	}
	c.path, c.isNew, c.least = c.versions[len(c.versions)-1].path, file.maker != 0, overwrite.Wiped
	if !c.isNew && (a.ToolCall || now.pid == writer && len(file.streak) > 0) {
		c.least = overwrite.Rewritten
	}
	c.versions = append(c.versions, now)
	c.undo = func(version int) {
		first := indexes[version]
		for first > 0 && file.changes[first-1].kind == kindAlter && file.changes[first-1].pid == writer { // as `shred -f` does
			first--
		}
		for _, later := range file.changes[first:] {
			a.choose(later.stamp)
		}
		if !o.alive() {
			a.choose(file.removal.stamp)
		}
	}
	return c, exists
}

// replacedAt treats a new file as a rewrite only if it is wiped: git and package managers replace files all the time.
func (a *assessor) replacedAt(at *dentry, r replacement) (c candidate, replaced bool) {
	if r.next == nil || r.old.alive() || r.next.home() != at {
		return c, false
	}
	old, next := a.historyOf(r.old), a.historyOf(r.next)
	now, exists := a.present(r.next)
	if !exists || old.removal == nil || old.wasRenamedAfterWrite() || !old.removal.was.isRegular() || IsTransient(now.path) || old.removal.history {
		return c, false
	}
	c = candidate{path: old.removal.path, isNew: old.maker != 0, versions: []fileChange{*old.removal, now}, least: overwrite.Wiped}
	if a.ToolCall && next.maker == 0 && !InGit(c.path, a.gitDirs) {
		c.least = overwrite.Rewritten
	}
	c.undo = func(int) {
		if a.choose(old.removal.stamp); next.maker != 0 {
			a.choose(next.made)
			for _, later := range next.changes {
				a.choose(later.stamp)
			}
		}
	}
	return c, true
}

func (a *assessor) samples(c candidate) []overwrite.Sample {
	samples := make([]overwrite.Sample, len(c.versions))
	for i, version := range c.versions {
		samples[i] = overwrite.Sample{Size: version.was.size, Missing: version.was.size > 0}
		read := func(at place) error {
			file, err := at.open(unix.O_RDONLY)
			if err == nil {
				defer file.Close()
				samples[i] = overwrite.Read(file, version.was.size)
			}
			return err
		}
		if version.stamp == 0 {
			_ = a.storage.visit(version.path, read) // it stays missing
		} else {
			_ = slices.ContainsFunc(version.saved, func(file saved) bool { return read(a.storage.store.place(file)) == nil })
		}
	}
	return samples
}

// IsTransient knows the files that do harm if they come back: a lock, and SQLite's rollback journal.
func IsTransient(path string) bool {
	return strings.HasSuffix(path, ".lock") || strings.HasSuffix(path, "-journal")
}
