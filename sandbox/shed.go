package sandbox

import (
	"debug/elf"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// ShedCodeSoon unmaps this program's read-only pages, once a run has lasted long enough not to notice.
// A launch maps nearly all, and those that are still needed come back from the page cache.
func ShedCodeSoon() { time.AfterFunc(time.Second/2, shedCode) }

// shedCode ignores failures, which only cost memory.
func shedCode() {
	const headersAt, headerCount = 3, 5 // AT_PHDR and AT_PHNUM
	given := map[uintptr]uintptr{}
	vector, _ := unix.Auxv()
	for _, entry := range vector {
		given[entry[0]] = entry[1]
	}
	var base uintptr
	for _, segment := range unsafe.Slice((*elf.Prog64)(unsafe.Add(nil, given[headersAt])), given[headerCount]) {
		if kind := elf.ProgType(segment.Type); kind == elf.PT_PHDR {
			base = given[headersAt] - uintptr(segment.Vaddr)
		} else if kind == elf.PT_LOAD && elf.ProgFlag(segment.Flags)&elf.PF_W == 0 {
			for _, advice := range []uintptr{unix.MADV_NOHUGEPAGE, unix.MADV_DONTNEED} {
				_, _, _ = unix.Syscall(unix.SYS_MADVISE, base+uintptr(segment.Vaddr), uintptr(segment.Memsz), advice)
			}
		}
	}
}
