package policy

import (
	"errors"
	"path"
	"slices"
	"strings"
)

// Anchor is a folder that the floor protects from removal, such as the workspace. The value is its description in
// messages, and "" means that a path is not an anchor.
type Anchor string

// The anchors of the floor.
const (
	AnchorRoot      Anchor = "the root folder"
	AnchorSystem    Anchor = "a system folder"
	AnchorHome      Anchor = "the home"
	AnchorWorkspace Anchor = "the workspace"
	AnchorAncestor  Anchor = "a folder that holds the project or the home"
	AnchorGitDir    Anchor = "the project's git directory"
	AnchorObjects   Anchor = "git's object store, with the project's history"
)

// Anchor says which anchor of the floor a path is, if any.
func (j *Judge) Anchor(path string) Anchor {
	places := &j.plan.Places
	holds := func(inner string) bool { return Within(inner, path) }
	gitDir, isObjects := strings.CutSuffix(path, "/objects")
	switch {
	case path == "/":
		return AnchorRoot
	case path == places.Home:
		return AnchorHome
	case path == places.Workspace:
		return AnchorWorkspace
	case slices.ContainsFunc(places.GitDirs, holds) && places.gitDirOf(path) != "":
		return AnchorGitDir
	case isObjects && slices.Contains(places.GitDirs, gitDir):
		return AnchorObjects
	case isSystemFolder(path):
		return AnchorSystem
	case holds(places.Workspace) || holds(places.Home) || slices.ContainsFunc(places.GitDirs, holds):
		return AnchorAncestor
	}
	return ""
}

// namedAnchor is Anchor for a folder that a command says it will delete. It adds git's packs, for
// `rm -r .git/objects/*`. They are no anchor otherwise, since clearing away empty folders removes that one.
func (j *Judge) namedAnchor(path string) Anchor {
	if objects, isPacks := strings.CutSuffix(path, "/pack"); isPacks && j.Anchor(objects) == AnchorObjects {
		return AnchorObjects
	}
	return j.Anchor(path)
}

// ProtectedTree returns the system folder, or the home, that a path lies in. It returns "" for the
// project, granted paths and scratch space, where a refused delete is no sign of a sweep.
func (j *Judge) ProtectedTree(path string) string {
	places := &j.plan.Places
	switch m := j.now().mounts.at(path); {
	case places.inProject(path), m.Kind == MountWritable:
		return ""
	case Within(path, places.Home):
		return places.Home
	case m.Kind == MountTemp:
		return ""
	}
	return topFolder(path)
}

// topFolder is "/usr" for "/usr/bin/ls", and "" for a path that is not absolute.
func topFolder(path string) string {
	if !strings.HasPrefix(path, "/") {
		return ""
	}
	return path[:componentEnd(path, 1)]
}

// isSystemFolder reports whether path is one of the folders that make up a Linux system.
func isSystemFolder(dir string) bool {
	switch dir {
	case "/home", "/root", "/opt", "/srv", "/mnt", "/media", "/run", "/var",
		"/var/lib", "/var/log", "/var/cache", "/var/spool", "/var/run":
		return true
	}
	parent := path.Dir(dir)
	return isSystem(dir) && (parent == "/" || parent == "/usr" || parent == "/usr/local" || parent == "/nix")
}

// isSystem reports whether path belongs to the system's programs, settings or kernel interfaces.
func isSystem(path string) bool {
	if strings.HasPrefix(path, "/usr/src/") || strings.HasPrefix(path, "/usr/local/src/") {
		return false
	}
	switch topFolder(path) {
	case "/", "/bin", "/boot", "/dev", "/efi", "/etc", "/gnu", "/lib", "/lib32", "/lib64", "/libx32",
		"/nix", "/proc", "/sbin", "/snap", "/sys", "/usr":
		return true
	}
	return withinAny(path, []string{"/var/spool/cron", "/var/lib/dpkg", "/var/lib/rpm", "/var/lib/systemd", "/run/systemd"})
}

// checkOpened refuses a host path that an entry of paths.allow or paths.read must not show.
func checkOpened(list pathList, dir string, places Places) error {
	switch {
	case Within(dir, places.State):
		return errors.New("ack-run's own records are out of every run's reach")
	case list == listAllow && dir != "/" && Within(places.Home, dir):
		return floorError("it would make the whole home writable", "name the folders in it that the run needs")
	case list == listAllow && (isSystem(dir) || isSystemFolder(dir)):
		return floorError("it would make the system writable", "name a folder of your own, or use paths.read")
	case Within(places.Home, dir):
		return floorError("it would show the whole home in place of the run's private one", "name the folders in it that the run needs")
	case isEngineSocket(dir) || isSocketFolder(dir):
		return floorError("it would expose sockets that act on the host", `name a single socket under "sockets"`)
	case withinAny(dir, []string{"/proc", "/sys", "/dev", RunDir}):
		return errors.New("every run has its own, which the host's cannot replace")
	}
	return nil
}

func floorError(reason, fix string) error {
	return &HintError{Err: errors.New(reason + ", which the floor forbids"), Fix: fix}
}

// isSocketFolder reports whether dir is where the system, a login session or a container engine listens.
func isSocketFolder(dir string) bool {
	if rest, ok := Below(dir, "/var/run"); ok {
		dir = path.Join("/run", rest)
	}
	if dir == "/run" || dir == "/run/user" || dir == "/run/dbus" || dir == "/run/systemd" || path.Dir(dir) == "/run/user" {
		return true
	}
	return Within(dir, "/run") && isEngineSocket(dir+"/")
}

// isEngineSocket knows container and virtual machine engines by the socket's name or its folder's.
func isEngineSocket(socket string) bool {
	dir, name := path.Split(socket)
	if name != "" && !strings.Contains(name, "sock") {
		return false
	}
	for _, engine := range [...]string{
		"docker", "podman", "containerd", "crio", "cri-dockerd", "buildkit", "lxd", "incus", "libvirt",
		"k3s", "balena", "colima", "lima", "rancher",
	} {
		if strings.HasPrefix(name, engine) || strings.Contains(dir, "/"+engine+"/") || strings.Contains(dir, "/."+engine+"/") {
			return true
		}
	}
	return false
}
