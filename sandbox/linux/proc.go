package linux

import (
	"bytes"
	"os"
	"strconv"

	"golang.org/x/sys/unix"
)

// FdPath names one of this process's descriptors in /proc.
func FdPath(fd int) string { return "/proc/self/fd/" + strconv.Itoa(fd) }

// ProcPath names a file in the /proc directory of a process or thread.
func ProcPath(pid int, name string) string { return "/proc/" + strconv.Itoa(pid) + "/" + name }

// Status is the text of /proc/PID/status. That of a process that is gone is empty, and has no fields.
type Status []byte

// ReadStatus reads the status of a process or thread.
func ReadStatus(pid int) Status {
	text, _ := os.ReadFile(ProcPath(pid, "status"))
	return text
}

// Field returns the value on one line, such as "Name". The kernel escapes line breaks in a
// process's name, so a name cannot forge another field.
func (s Status) Field(name string) string {
	for line := range bytes.Lines(s) {
		if len(line) > len(name) && line[len(name)] == ':' && string(line[:len(name)]) == name {
			return string(bytes.TrimSpace(line[len(name)+1:]))
		}
	}
	return ""
}

// Int returns a decimal field, such as "PPid", or 0 if there is none.
func (s Status) Int(name string) int {
	number, _ := strconv.Atoi(s.Field(name))
	return number
}

// Ints returns a field that lists decimal numbers, such as "Uid" or "NSpid".
func (s Status) Ints(name string) (numbers []int) {
	for word := range bytes.FieldsSeq([]byte(s.Field(name))) {
		if number, err := strconv.Atoi(string(word)); err == nil {
			numbers = append(numbers, number)
		}
	}
	return numbers
}

// Bits returns a hexadecimal field, such as "SigBlk" or "CapEff", or 0 if there is none.
func (s Status) Bits(name string) uint64 {
	bits, _ := strconv.ParseUint(s.Field(name), 16, 64)
	return bits
}

// IsPending reports whether a signal waits for the thread or its process.
func (s Status) IsPending(signal unix.Signal) bool {
	return (s.Bits("SigPnd")|s.Bits("ShdPnd"))&(1<<(signal-1)) != 0
}

// Umask fails for a process that has ended.
func (s Status) Umask() (int, error) {
	mask, err := strconv.ParseUint(s.Field("Umask"), 8, 9)
	return int(mask), err
}
