package held

import (
	"ack-run/policy"
	"ack-run/supervisor/record"
	"ack-run/supervisor/undo"
)

// NeedsReview tells undo which files of a run's project are held. The journal has only what passed of git's files,
// so those count only for a file that comes from elsewhere.
func NeedsReview(run record.Header, env policy.Env) undo.NeedsReview {
	tr := New(Config{Env: env, Plan: &policy.Plan{
		Places: run.Places, ProjectFiles: run.ProjectFiles, Mounts: []policy.Mount{{Kind: policy.MountWritable, Path: run.Places.Workspace}},
	}})
	tr.history.findGit = func() string { return "" } // no commit is looked at
	return func(from, to string, read func() []byte) bool {
		if tr.rules == nil {
			tr.learnRules()
		}
		if tr.isSequencerFile(to) {
			file := &content{Data: read()}
			return file.Data == nil || !same(file, withoutPrograms(to, file, nil))
		}
		_ = tr.discover(to) // the rules that go by name still apply
		kind := tr.kindOf(to, isGitDir)
		return kind == project || kind > project && from != to && tr.kindOf(from, isGitDir) == ordinary
	}
}

// OpenJournal opens a run's journal for Accept. It returns nil if there is none that can be read, which undo reports.
func OpenJournal(run record.Run) *undo.History {
	journal, _ := undo.Open(run.Dir, policy.Places{})
	return journal
}
