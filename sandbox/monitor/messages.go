package monitor

import (
	"io/fs"
	"math"
	"net/netip"

	"golang.org/x/sys/unix"

	"ack-run/policy/layout"
	"ack-run/sandbox/linux"
	"ack-run/sandbox/rootfs"
	"ack-run/sandbox/wire"
)

// The bounds of arguments. Each is the kernel's own, or far above real use.
const (
	maxID       = math.MaxUint32 - 1
	maxPid      = 1 << 22
	maxGroups   = 65536
	maxPath     = unix.PathMax
	maxName     = unix.NAME_MAX
	maxMounts   = 16384
	maxFiles    = 65536
	maxFileSize = 64 << 20
	maxWords    = 1 << 20
	maxWordSize = 2 << 20

	// MaxSiblings is how many files one Verdict can let through ahead of their opens.
	MaxSiblings = 256

	// A new stack has 128 KiB of room for the variables of OpSetVariables.
	MaxVariables     = 1024
	MaxVariablesSize = 64 << 10
)

// Header is all that is sent on the control socket, with the request's own channel as its one descriptor.
type Header struct{ Op Op }

// Fields implements wire.Message.
func (h *Header) Fields(c *wire.Codec) { wire.Int(c, &h.Op, 0, numOps-1) }

// Identity is whose run this is. Root sends it before it gives up its rights, so it is the only trusted message.
type Identity struct {
	Caller       linux.User
	PidNamespace uint32 // the inode of the supervisor's
	Pid          int    // the monitor's, in that namespace
}

// Fields implements wire.Message.
func (i *Identity) Fields(c *wire.Codec) {
	wire.Int(c, &i.Caller.UID, 0, maxID)
	wire.Int(c, &i.Caller.GID, 0, maxID)
	wire.List(c, &i.Caller.Groups, maxGroups, func(gid *int) { wire.Int(c, gid, 0, maxID) })
	wire.Int(c, &i.PidNamespace, 1, math.MaxUint32)
	wire.Int(c, &i.Pid, 1, maxPid)
}

// Number is a message of one number that is not negative: a size, a count or an id.
type Number struct{ Value int64 }

// Fields implements wire.Message.
func (n *Number) Fields(c *wire.Codec) { wire.Int(c, &n.Value, 0, math.MaxInt64) }

// Tracing is the argument of OpTrace.
type Tracing struct {
	MaxTasks     int
	SpareHarness bool // the harness is never killed for passing MaxTasks
}

// Fields implements wire.Message.
func (t *Tracing) Fields(c *wire.Codec) {
	wire.Int(c, &t.MaxTasks, 1, math.MaxInt)
	c.Bool(&t.SpareHarness)
}

// Root is the argument of OpBuild.
type Root struct{ rootfs.Spec }

// Fields implements wire.Message.
func (r *Root) Fields(c *wire.Codec) {
	wire.Text(c, &r.Home, maxPath)
	wire.Text(c, &r.Workspace, maxPath)
	wire.List(c, &r.Mounts, maxMounts, func(mount *layout.Mount) { mountFields(c, mount) })
	wire.List(c, &r.Files, maxFiles, func(file *layout.File) {
		wire.Text(c, &file.Path, maxPath)
		c.Bytes(&file.Data, maxFileSize)
		wire.Int(c, &file.Mode, 0, fs.ModePerm)
		wire.Text(c, &file.Link, maxPath)
	})
	c.Bool(&r.ResetCaches)
}

func mountFields(c *wire.Codec, mount *layout.Mount) {
	wire.Text(c, &mount.Kind, maxName)
	wire.Text(c, &mount.Path, maxPath)
	wire.Text(c, &mount.Source, maxPath)
}

// Addition is the argument of OpAddMount.
type Addition struct {
	layout.Mount
	Inner []string // the host's mount points inside it, relative to it, which are watched as it is
	Kept  []string // the run's mount points inside it, which stay on top
}

// Fields implements wire.Message.
func (a *Addition) Fields(c *wire.Codec) {
	mountFields(c, &a.Mount)
	c.Texts(&a.Inner, maxMounts, maxPath)
	c.Texts(&a.Kept, maxMounts, maxPath)
}

// Cover is the argument of OpCover; see rootfs.Tree.Cover.
type Cover struct {
	Path, Source string
	Watched      bool // like the mounts of OpWatchOpens
}

// Fields implements wire.Message.
func (v *Cover) Fields(c *wire.Codec) {
	wire.Text(c, &v.Path, maxPath)
	wire.Text(c, &v.Source, maxPath)
	c.Bool(&v.Watched)
}

// MountPoints is the argument of OpWatchOpens.
type MountPoints struct{ Paths []string }

// Fields implements wire.Message.
func (m *MountPoints) Fields(c *wire.Codec) { c.Texts(&m.Paths, maxMounts, maxPath) }

// Open asks the supervisor about one open on a watched mount. The opening thread's id comes with it.
type Open struct {
	Path  string
	IsDir bool
	Inode linux.Inode
}

// Fields implements wire.Message.
func (o *Open) Fields(c *wire.Codec) {
	wire.Text(c, &o.Path, maxPath)
	c.Bool(&o.IsDir)
	wire.Int(c, &o.Inode.Device, 0, math.MaxUint64)
	wire.Int(c, &o.Inode.Number, 0, math.MaxUint64)
}

// Verdict answers an Open.
type Verdict struct {
	Allow bool
	// Restart has the thread repeat an open that is not allowed, because its path now leads to a cover.
	Restart bool
	// Remember lets every later open of that file through without asking the supervisor, until it is written or
	// OpForgetOpens.
	Remember bool
	// Siblings are names that get the same, in the directory whose descriptor comes with the Verdict.
	Siblings []string
	// More says that another Verdict on the same Open follows, of which only Siblings and More count.
	More bool
}

// Fields implements wire.Message.
func (v *Verdict) Fields(c *wire.Codec) {
	c.Bool(&v.Allow)
	c.Bool(&v.Restart)
	c.Bool(&v.Remember)
	c.Texts(&v.Siblings, MaxSiblings, maxName)
	c.Bool(&v.More)
}

// Command is the argument of OpSpawn. Its stdin, stdout and stderr come with it.
type Command struct {
	Path, Dir string
	Args, Env []string
	Umask     int
	Limits    []Limit
	Terminal  int // which of its three descriptors is to be its controlling terminal, or NoTerminal
	// ServesEngine marks the container engine's file server, which is ended as the engine is.
	ServesEngine bool
}

// NoTerminal is the Terminal of a Command without one.
const NoTerminal = -1

// Limit is a soft resource limit. It is cut to the hard one.
type Limit struct {
	Resource int
	Soft     uint64
}

// Fields implements wire.Message.
func (m *Command) Fields(c *wire.Codec) {
	const numResources = unix.RLIMIT_RTTIME + 1
	wire.Text(c, &m.Path, maxPath)
	wire.Text(c, &m.Dir, maxPath)
	c.Texts(&m.Args, maxWords, maxWordSize)
	c.Texts(&m.Env, maxWords, maxWordSize)
	wire.Int(c, &m.Umask, 0, 0o777)
	wire.List(c, &m.Limits, numResources, func(limit *Limit) {
		wire.Int(c, &limit.Resource, 0, numResources-1)
		wire.Int(c, &limit.Soft, 0, math.MaxUint64)
	})
	wire.Int(c, &m.Terminal, NoTerminal, unix.Stderr)
	c.Bool(&m.ServesEngine)
}

// State is how far a spawned process has come.
type State uint8

// The states, in the order in which they are reported.
const (
	ExecFailed State = iota // Value is the errno, and nothing follows
	Started
	Stopped // only of the first process, any number of times
	Exited  // Value is the status, as a shell reports it
)

// Report is what the monitor sends about a spawned process.
type Report struct {
	State State
	Value int
}

// Fields implements wire.Message.
func (r *Report) Fields(c *wire.Codec) {
	wire.Int(c, &r.State, 0, Exited)
	wire.Int(c, &r.Value, 0, math.MaxInt16)
}

// Signal is the argument of OpSignal.
type Signal struct {
	Number  int
	Orderly bool // with SIGKILL: the run ends as it does when the harness exits
}

// Fields implements wire.Message.
func (s *Signal) Fields(c *wire.Codec) {
	wire.Int(c, &s.Number, 1, 64)
	c.Bool(&s.Orderly)
}

// Part is something of a thread's that only a tracer may open.
type Part uint8

// The parts.
const (
	Memory     Part = iota // /proc/TID/mem, to read
	RootDir                // with O_PATH
	Descriptor             // what Fd refers to, or with AT_FDCWD the working directory, with O_PATH
	Duplicate              // a copy of Fd
)

// Inspection is the argument of OpInspect. Tid is the thread's id inside the run, so no other can be named.
type Inspection struct {
	Tid  int
	Part Part
	Fd   int
}

// Fields implements wire.Message.
func (i *Inspection) Fields(c *wire.Codec) {
	wire.Int(c, &i.Tid, 2, maxPid) // 1 is the monitor
	wire.Int(c, &i.Part, 0, Duplicate)
	wire.Int(c, &i.Fd, unix.AT_FDCWD, math.MaxInt32)
}

// Thread is the argument of OpHideMemory: a thread's id inside the run.
type Thread struct{ Tid int }

// Fields implements wire.Message.
func (t *Thread) Fields(c *wire.Codec) { wire.Int(c, &t.Tid, 2, maxPid) }

// Variables is the argument of OpSetVariables.
type Variables struct {
	Thread
	Drop []int    // positions in the environment that the exec passes
	Set  []string // NAME=VALUE
}

// Fields implements wire.Message.
func (v *Variables) Fields(c *wire.Codec) {
	v.Thread.Fields(c)
	wire.List(c, &v.Drop, MaxVariables, func(i *int) { wire.Int(c, i, 0, maxWords) })
	c.Texts(&v.Set, MaxVariables, MaxVariablesSize+1)
}

// Addresses is the argument of OpOpenNetwork: the run's own.
type Addresses struct{ V4, V6 netip.Addr }

// Fields implements wire.Message.
func (a *Addresses) Fields(c *wire.Codec) {
	address(c, &a.V4)
	address(c, &a.V6)
}

// address leaves one that has neither 4 nor 16 bytes invalid.
func address(c *wire.Codec, field *netip.Addr) {
	data := field.AsSlice()
	c.Bytes(&data, 16)
	*field, _ = netip.AddrFromSlice(data)
}

// Port is the argument of OpReservePort.
type Port struct {
	Addr netip.Addr
	Port uint16
}

// Fields implements wire.Message.
func (p *Port) Fields(c *wire.Codec) {
	address(c, &p.Addr)
	wire.Int(c, &p.Port, 1, math.MaxUint16)
}

// SocketKind is the argument of OpSocket.
type SocketKind uint8

// The kinds. None gives its holder more than any process of the run has.
const (
	TCP4 SocketKind = iota
	TCP6
	SocketDiagnostics // NETLINK_SOCK_DIAG
)

// Fields implements wire.Message.
func (k *SocketKind) Fields(c *wire.Codec) { wire.Int(c, k, 0, SocketDiagnostics) }
