package held

import "ack-run/policy"

func (tr *Tracker) setRoots(mounts []policy.Mount) {
	var roots []string
	for _, mount := range mounts {
		if mount.Kind == policy.MountHistory || mount.Kind == policy.MountWritable {
			roots = append(roots, mount.Path)
		}
	}
	tr.roots.Store(&roots)
}

// SetMounts follows a change to a live run's mounts. No file may change meanwhile.
func (tr *Tracker) SetMounts(mounts []policy.Mount) {
	tr.mutex.Lock()
	defer tr.mutex.Unlock()
	tr.setRoots(mounts)
	if tr.rules != nil { // settings that were read earlier may name files that only now can change
		examined := tr.seen
		tr.seen, tr.userGitFiles = nil, nil
		tr.learnUserFiles(tr.config.Env)
		tr.examineAgain("", examined)
	}
	for t := range tr.covers { // a new mount may have hidden it
		tr.below[t], tr.changed[t] = fileVersion{inode: tr.below[t].inode, size: -1}, true
	}
	tr.updateCovers()
}

func (tr *Tracker) examineAgain(dir string, below folder) {
	for name, inner := range below {
		_ = tr.examine(dir + "/" + name) // the next change there reports it
		tr.examineAgain(dir+"/"+name, inner)
	}
}
