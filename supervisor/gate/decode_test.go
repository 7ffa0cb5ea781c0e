package gate

import (
	"errors"
	"strings"
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"

	"ack-run/policy"
	"ack-run/sandbox/linux"
)

// memory is a caller's address space: pages for arguments, and then one that cannot be read.
type memory struct {
	pages []byte
	used  int
}

func newMemory(t *testing.T) *memory {
	size := unix.Getpagesize()
	pages := must(unix.Mmap(-1, 0, 5*size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS))
	t.Cleanup(func() { _ = unix.Munmap(pages) })
	if err := unix.Mprotect(pages[4*size:], unix.PROT_NONE); err != nil {
		t.Fatal(err)
	}
	return &memory{pages: pages[:4*size]}
}

// put copies data in, from the end downwards, so that the first to be put borders on the unreadable page.
func (m *memory) put(data string) uint64 {
	m.used += len(data)
	start := len(m.pages) - m.used
	copy(m.pages[start:], data)
	return uint64(uintptr(unsafe.Pointer(&m.pages[start])))
}

func (m *memory) text(text string) uint64 { return m.put(text + "\x00") }

func (m *memory) words(words ...uint64) uint64 {
	return m.put(unsafe.String((*byte)(unsafe.Pointer(&words[0])), 8*len(words)))
}

func decode(number int32, args ...uint64) (request, error) {
	d := decoder{thread: self()}
	copy(d.args[:], args)
	r := d.decode(number)
	return r, d.err
}

func TestDecoderDescribesCalls(t *testing.T) {
	const garbage, creating = 0xdead << 32, unix.O_WRONLY | unix.O_CREAT
	m := newMemory(t)
	name, other, empty := m.text("name"), m.text("other/"), m.text("")
	named, followed := operand{dir: 3, path: "name"}, operand{dir: 3, path: "name", follow: true}
	type summary struct {
		op     policy.Op
		flags  int
		mode   uint32
		at, to operand
	}
	for title, test := range map[string]struct {
		number int32
		args   []uint64
		want   summary
	}{
		"garbage above an int is ignored": {unix.SYS_UNLINKAT, []uint64{garbage | 3, name, garbage}, summary{op: policy.OpDelete, at: named}},
		"a new file gets no setuid bit": {
			unix.SYS_OPENAT, []uint64{3, name, creating, 0o6755},
			summary{op: policy.OpWrite, flags: creating, mode: 0o755, at: operand{dir: 3, path: "name", follow: true, creates: true}},
		},
		"nor does one from mknod": {
			unix.SYS_MKNODAT, []uint64{3, name, unix.S_IFREG | 0o6755}, summary{op: policy.OpMknod, mode: unix.S_IFREG | 0o755, at: named},
		},
		"an exclusive open follows no symlink": {
			unix.SYS_OPENAT, []uint64{3, name, creating | unix.O_EXCL},
			summary{op: policy.OpWrite, flags: creating | unix.O_EXCL, at: operand{dir: 3, path: "name", creates: true}},
		},
		"unknown flags of open are dropped": {
			unix.SYS_OPENAT, []uint64{3, name, unix.O_RDWR | 1<<29}, summary{op: policy.OpWrite, flags: unix.O_RDWR, at: followed},
		},
		"openat2 keeps its restrictions": {
			unix.SYS_OPENAT2, []uint64{3, name, m.words(unix.O_RDWR, 0, unix.RESOLVE_BENEATH, 0), 32},
			summary{op: policy.OpWrite, flags: unix.O_RDWR, at: operand{dir: 3, path: "name", follow: true, resolve: unix.RESOLVE_BENEATH}},
		},
		"link follows no symlink": {
			unix.SYS_LINKAT, []uint64{3, name, 4, other}, summary{op: policy.OpLink, at: named, to: operand{dir: 4, path: "other/"}},
		},
		"a trailing slash follows one regardless": {
			unix.SYS_FCHOWNAT, []uint64{3, other, 0, 0, unix.AT_SYMLINK_NOFOLLOW},
			summary{op: policy.OpTouch, at: operand{dir: 3, path: "other/", follow: true}},
		},
		"an empty path stands for the descriptor": {
			unix.SYS_UTIMENSAT, []uint64{3, empty, 0, unix.AT_EMPTY_PATH}, summary{op: policy.OpTouch, at: operand{dir: 3, follow: true, byDescriptor: true}},
		},
		"an access ACL is a chmod": {
			unix.SYS_FSETXATTR, []uint64{3, m.text(linux.AccessACL), m.put(acl(aclOwner, 7, aclGroup, 5, aclOther, 1)), 28},
			summary{op: policy.OpChmod, mode: 0o751, at: operand{dir: 3, byDescriptor: true}},
		},
	} {
		r, err := decode(test.number, test.args...)
		if got := (summary{r.Op, r.Flags, r.Mode, r.at, r.to}); err != nil || got != test.want {
			t.Errorf("%s: got %+v, %v\nwant %+v", title, got, err, test.want)
		}
	}
}

func TestDecoderAnswersWhatNeedsNoLookup(t *testing.T) {
	m := newMemory(t)
	unended, name := m.put("no NUL"), m.text("name")
	for title, test := range map[string]struct {
		number int32
		args   []uint64
		want   error
	}{
		"a path that runs into unreadable memory": {unix.SYS_MKDIRAT, []uint64{3, unended}, unix.EFAULT},
		"the longest path":                        {unix.SYS_MKDIRAT, []uint64{3, m.text(strings.Repeat("x", unix.PathMax-1))}, nil},
		"a longer one":                            {unix.SYS_MKDIRAT, []uint64{3, m.text(strings.Repeat("x", unix.PathMax))}, unix.ENAMETOOLONG},
		"O_PATH":                                  {unix.SYS_OPENAT, []uint64{3, name, unix.O_PATH | unix.O_RDWR}, errLeftToKernel},
		"O_CREAT with O_DIRECTORY":                {unix.SYS_OPENAT, []uint64{3, name, unix.O_CREAT | unix.O_DIRECTORY}, unix.EINVAL},
		"a read by openat2":                       {unix.SYS_OPENAT2, []uint64{3, 0, m.words(unix.O_DIRECTORY, 0, 0), 24}, errLeftToKernel},
		"a short open_how":                        {unix.SYS_OPENAT2, []uint64{3, name, m.words(unix.O_RDWR, 0, 0), 16}, unix.EINVAL},
		"a huge one":                              {unix.SYS_OPENAT2, []uint64{3, name, m.words(unix.O_RDWR, 0, 0), 1 << 40}, unix.E2BIG},
		"an unknown field in it":                  {unix.SYS_OPENAT2, []uint64{3, name, m.words(unix.O_RDWR, 0, 0, 1), 32}, unix.E2BIG},
		"an unknown flag in it":                   {unix.SYS_OPENAT2, []uint64{3, name, m.words(unix.O_RDWR|1<<40, 0, 0), 24}, unix.EINVAL},
		"a mode without O_CREAT":                  {unix.SYS_OPENAT2, []uint64{3, name, m.words(unix.O_RDWR, 0o644, 0), 24}, unix.EINVAL},
		"a whiteout":                              {unix.SYS_RENAMEAT2, []uint64{3, name, 3, name, unix.RENAME_WHITEOUT}, unix.EINVAL},
		"the working directory for fchmod":        {unix.SYS_FCHMOD, []uint64{1<<32 + unix.AT_FDCWD}, unix.EBADF},
		"a huge attribute":                        {unix.SYS_SETXATTR, []uint64{name, m.text("user.k"), name, 1 << 32}, unix.E2BIG},
		"an NFS ACL":                              {unix.SYS_SETXATTR, []uint64{name, m.text("system.nfs4_acl"), name, 1}, unix.EOPNOTSUPP},
		"a default ACL that hides new files":      {unix.SYS_SETXATTR, []uint64{name, m.text(linux.DefaultACL), m.put(acl(aclOwner, 2)), 12}, unix.EOPNOTSUPP},
		"a call that is not gated":                {unix.SYS_READ, nil, unix.ENOSYS},
	} {
		if _, err := decode(test.number, test.args...); !errors.Is(err, test.want) {
			t.Errorf("%s: got %v, want %v", title, err, test.want)
		}
	}
}
