package supervisor

import (
	"os"
	"path"
	"slices"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"ack-run/policy"
	"ack-run/sandbox/linux"
	"ack-run/supervisor/masking"
	"ack-run/supervisor/readguard"
	"ack-run/supervisor/tracked"
)

// guardReads watches the mounts on which a file can be denied or masked. Many policies need none.
func (r *run) guardReads() error {
	r.tracked = &tracked.Files{Config: tracked.Config{Judge: r.judge, History: r.held, Twin: r.box.Twin(), IsGit: isGit, Refused: r.refuse}}
	r.masker = masking.New(masking.Config{
		Judge: r.judge, Workspace: r.plan.Places.Workspace, History: r.held,
		Twin: r.box.Twin(), Copies: r.box.RunDir(), Mount: r.box.CoverWatched,
		HeldVersion: r.held.VersionToMask, RenewHeld: r.held.RenewCover,
		IsGit: isGit, Flush: r.held.BeforeExec, AddCredential: r.network.AddCredential, Masked: r.live.wants.NoteMasked,
		Refused: r.refuse, Tell: r.notices.Tell, Say: r.say,
	})
	r.later(func() error { r.tracked.Close(); return r.masker.Close() })
	r.later(func() error {
		if r.live.guard != nil {
			r.live.guard.Close()
		}
		return nil
	})
	return r.startGuard(r.judge)
}

// startGuard starts the read guard if the Judge's rules need one and there is none yet.
func (r *run) startGuard(judge *policy.Judge) (err error) {
	if r.live.guard != nil || !judge.DeniesReads() && !r.plan.Layers.Masks() {
		return nil
	}
	r.live.nameless, _ = simplelru.NewLRU[readguard.Open, struct{}](maxNamelessOpens, nil) // fails only for a size below 1
	r.live.guard, err = readguard.Start(readguard.Config{
		Monitor: r.box,
		Twin:    r.box.Twin(),
		Mounts:  slices.DeleteFunc(slices.Clone(r.mountPoints), func(point string) bool { return !watches(judge, point) }),
		IsOpen: func(path string, isDir bool) bool {
			return r.allMayRead(path, isDir) && (isDir || !r.isGuarded(path))
		},
		Admit:         r.admitRead,
		BeforeListing: r.masker.BeforeListing,
	}, r.abort)
	if err != nil {
		return WithDoctor(err)
	}
	return nil
}

// watches leaves out the kernel's own file systems, which hold no files of anyone's.
func watches(judge *policy.Judge, point string) bool {
	kernel := policy.Within(point, "/proc") || policy.Within(point, "/sys") || point == "/dev" || point == "/dev/pts"
	return !kernel && (judge.MayDenyUnder(point) || judge.Masks().MayMaskUnder(point))
}

func (r *run) admitRead(open readguard.Open) readguard.Decision {
	access := policy.Access{Op: policy.OpRead, Path: open.Path, IsDir: open.IsDir}
	refusal := r.judgeAccess(open.Tid, access)
	if blocked := r.judge.BlocksHarness(open.Path); refusal == nil && blocked != nil && r.isHarness(open.Tid) {
		refusal = blocked
	} else if refusal != nil && r.tracked.MayRead(open.Tid, access, open.Inode) {
		return readguard.Allow
	}
	admission := masking.Plain
	switch {
	case refusal != nil || open.IsDir:
	case hasLostItsName(open.Path):
		admission, refusal = r.admitNameless(open)
	default:
		admission, refusal = r.masker.Admit(open.Tid, open.Path, open.Inode, open.Deleted)
	}
	switch {
	case refusal != nil:
		r.refuse(open.Tid, access, refusal)
		return readguard.Deny
	case admission == masking.Covered, admission == masking.CoveredClean:
		r.gateStart.Wait()
		if r.gate.Untrace(open.Tid); admission == masking.Covered || !isDebugged(open.Tid) {
			return readguard.Restart
		}
	case admission == masking.Plain && r.allMayRead(open.Path, open.IsDir):
		return readguard.AllowAll
	}
	return readguard.Allow
}

// isGuarded reports whether each open of a file that the rules allow needs a closer look.
func (r *run) isGuarded(file string) bool { return r.masker.Watches(file) || hasLostItsName(file) }

func (r *run) allMayRead(path string, isDir bool) bool {
	return r.judge.Access(policy.Access{Op: policy.OpRead, Path: path, IsDir: isDir}) == nil && r.judge.BlocksHarness(path) == nil
}

// isDebugged leaves out the gate's own tracing of an openat2, which it repeats by itself.
func isDebugged(tid int) bool {
	tracer := linux.ReadStatus(tid).Int("TracerPid")
	return tracer != 0 && linux.ReadStatus(tracer).Int("Tgid") != os.Getpid()
}

// isGit goes by the name of a thread's executable, which a run can choose.
func isGit(tid int) bool {
	program, _ := os.Readlink(linux.ProcPath(tid, "exe")) // fails for a process that is not dumpable
	return path.Base(program) == "git"
}
