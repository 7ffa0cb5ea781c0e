package seccomp

import (
	"encoding/binary"
	"testing"

	"golang.org/x/net/bpf"
	"golang.org/x/sys/unix"
)

var newest = Landlock{Connect: true}

// interpreter returns a function that runs the filter on one call.
func interpreter(t *testing.T, landlock Landlock) func(abi, number uint32, args ...uint64) action {
	t.Helper()
	filter, err := program(landlock)
	if err != nil {
		t.Fatal(err)
	}
	var instructions []bpf.Instruction
	for _, i := range filter {
		instructions = append(instructions, bpf.RawInstruction{Op: i.Code, Jt: i.Jt, Jf: i.Jf, K: i.K}.Disassemble())
	}
	machine, err := bpf.NewVM(instructions)
	if err != nil {
		t.Fatal(err)
	}
	return func(abi, number uint32, args ...uint64) action {
		words := [16]uint32{number, abi}
		for i, arg := range args {
			words[4+2*i], words[5+2*i] = uint32(arg), uint32(arg>>32)
		}
		data, _ := binary.Append(nil, binary.BigEndian, words) // the machine is made for network packets
		result, err := machine.Run(data)
		if err != nil {
			t.Fatal(err)
		}
		return action(result)
	}
}

func TestFilterDecidesByCallAndArguments(t *testing.T) {
	const garbage = 0xdead << 32
	run := interpreter(t, newest)
	for name, test := range map[string]struct {
		number uint32
		args   []uint64
		want   action
	}{
		"read":                     {unix.SYS_READ, nil, allow},
		"close":                    {unix.SYS_CLOSE, nil, allow},
		"open to read":             {unix.SYS_OPENAT, []uint64{0, 0, unix.O_DIRECTORY | unix.O_CLOEXEC}, allow},
		"open to write":            {unix.SYS_OPENAT, []uint64{0, 0, unix.O_WRONLY}, gate},
		"open to read and write":   {unix.SYS_OPENAT, []uint64{0, 0, garbage | unix.O_RDWR}, gate},
		"open that only creates":   {unix.SYS_OPENAT, []uint64{0, 0, unix.O_CREAT}, gate},
		"open that only truncates": {unix.SYS_OPENAT, []uint64{0, 0, unix.O_TRUNC}, gate},
		"openat2":                  {unix.SYS_OPENAT2, nil, gate},
		"exec":                     {unix.SYS_EXECVEAT, nil, gate},
		"mapping a file to write":  {unix.SYS_MMAP, []uint64{0, 1, unix.PROT_WRITE, unix.MAP_SHARED_VALIDATE}, gate},
		"mapping it to read":       {unix.SYS_MMAP, []uint64{0, 1, unix.PROT_READ, unix.MAP_SHARED}, allow},
		"mapping a private copy":   {unix.SYS_MMAP, []uint64{0, 1, unix.PROT_WRITE, unix.MAP_PRIVATE}, allow},
		"mapping no file":          {unix.SYS_MMAP, []uint64{0, 1, unix.PROT_WRITE, unix.MAP_SHARED | unix.MAP_ANONYMOUS}, allow},
		"bind":                     {unix.SYS_BIND, nil, gate},
		"times by name":            {unix.SYS_UTIMENSAT, []uint64{0, 1 << 32}, gate},
		"times of an open file":    {unix.SYS_UTIMENSAT, []uint64{3, 0}, allow},
		"setting SIGCHLD's action": {unix.SYS_RT_SIGACTION, []uint64{uint64(unix.SIGCHLD), 1 << 32}, gate},
		"asking for it":            {unix.SYS_RT_SIGACTION, []uint64{uint64(unix.SIGCHLD), 0}, allow},
		"setting another's":        {unix.SYS_RT_SIGACTION, []uint64{uint64(unix.SIGINT), 1}, allow},
		"attaching a debugger":     {unix.SYS_PTRACE, []uint64{unix.PTRACE_SEIZE}, gate},
		"stepping with it":         {unix.SYS_PTRACE, []uint64{unix.PTRACE_SINGLESTEP}, allow},
		"fork":                     {unix.SYS_CLONE, []uint64{uint64(unix.SIGCHLD)}, allow},
		"user namespace":           {unix.SYS_UNSHARE, []uint64{unix.CLONE_NEWUSER}, allow},
		"mount namespace":          {unix.SYS_CLONE, []uint64{unix.CLONE_NEWUSER | unix.CLONE_NEWNS}, forbidden},
		"io_uring":                 {unix.SYS_IO_URING_SETUP, nil, absent},
		"window size":              {unix.SYS_IOCTL, []uint64{0, unix.TIOCGWINSZ}, allow},
		"typing into a terminal":   {unix.SYS_IOCTL, []uint64{0, garbage | unix.TIOCSTI}, forbidden},
		"IPv6":                     {unix.SYS_SOCKET, []uint64{unix.AF_INET6}, allow},
		"vsock":                    {unix.SYS_SOCKET, []uint64{unix.AF_VSOCK}, unix.SECCOMP_RET_ERRNO | action(unix.EAFNOSUPPORT)},
		"last compiled call":       {unix.SYS_CACHESTAT, nil, allow},
		"fchmodat2":                {unix.SYS_FCHMODAT2, nil, gate},
		"setxattrat":               {unix.SYS_SETXATTRAT, nil, gate},
		"removexattrat":            {unix.SYS_REMOVEXATTRAT, nil, gate},
		"file_setattr":             {unix.SYS_FILE_SETATTR, nil, gate},
		"fchroot":                  {Fchroot, nil, gate},
		"getxattrat":               {unix.SYS_GETXATTRAT, nil, allow},
		"mseal":                    {unix.SYS_MSEAL, nil, allow},
		"open_tree_attr":           {unix.SYS_OPEN_TREE_ATTR, nil, forbidden},
		"x32":                      {0x40000000 | unix.SYS_UNLINKAT, nil, absent},
	} {
		if got := run(nativeABI, test.number, test.args...); got != test.want {
			t.Errorf("%s: got %#x, want %#x", name, got, test.want)
		}
	}
}

func TestEveryRecentCallIsDecidedAndLaterOnesAreAbsent(t *testing.T) {
	listed := map[uint32]bool{}
	for _, r := range recentCalls() {
		listed[r.number] = true
	}
	run := interpreter(t, newest)
	for number := uint32(firstRecent); number < 2048; number++ {
		if number <= Fchroot && !listed[number] {
			t.Errorf("call %d has no rule", number)
		} else if got := run(nativeABI, number); !listed[number] && got != absent {
			t.Errorf("unknown call %d: got %#x", number, got)
		}
	}
}

func TestFilterMakesUpForAnOlderLandlock(t *testing.T) {
	for landlock, want := range map[Landlock]action{newest: allow, {}: gate} {
		if got := interpreter(t, landlock)(nativeABI, unix.SYS_CONNECT); got != want {
			t.Errorf("%+v: connect got %#x, want %#x", landlock, got, want)
		}
	}
}

func TestOtherABIsAreKilled(t *testing.T) {
	for _, landlock := range []Landlock{newest, {}} {
		run := interpreter(t, landlock)
		for number := range uint32(600) {
			for _, abi := range []uint32{unix.AUDIT_ARCH_I386, unix.AUDIT_ARCH_ARM} {
				if got := run(abi, number); got != kill {
					t.Fatalf("call %d of ABI %#x: got %#x", number, abi, got)
				}
			}
		}
	}
}
