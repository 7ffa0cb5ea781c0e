package bpf

//go:generate go tool bpf2go -target bpfel -no-global-types network network.bpf.c -- -Wall -Werror -mcpu=v3

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net/netip"
	"os"
	"syscall"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"
	"github.com/cilium/ebpf/link"
	"golang.org/x/sys/unix"
)

// MarkConnects makes TCP sockets that processes of the cgroup connect bear their pid as a mark,
// except those that go to an unmarked listener. It lasts as long as the cgroup, and needs root.
func MarkConnects(cgroup *os.File) error {
	object, err := pin("network", _NetworkBytes, nil)
	if err != nil {
		return err
	}
	defer object.close()
	for name, hook := range map[string]ebpf.AttachType{
		networkProgMarkConnect4: ebpf.AttachCGroupInet4Connect,
		networkProgMarkConnect6: ebpf.AttachCGroupInet6Connect,
	} {
		program, err := ebpf.LoadPinnedProgram(object.path(name), nil)
		if err != nil {
			return fmt.Errorf("open the connect hook: %w", err)
		}
		// Not a link: closing one would detach on the way out, while the cgroup's removal does it later.
		err = link.RawAttachProgram(link.RawAttachProgramOptions{
			Target: int(cgroup.Fd()), Program: program, Attach: hook, Flags: unix.BPF_F_ALLOW_MULTI,
		})
		if err := errors.Join(err, program.Close()); err != nil {
			return fmt.Errorf("attach the connect hook to the run's cgroup: %w", err)
		}
	}
	return nil
}

// Steer gives the listener every TCP connection of this thread's network namespace, but for those
// to loopback and to its own two addresses. It needs root.
func Steer(listener syscall.Conn, self4, self6 netip.Addr) (io.Closer, error) {
	sockets, err := ebpf.NewMap(&ebpf.MapSpec{Type: ebpf.SockMap, KeySize: 4, ValueSize: 8, MaxEntries: 1})
	if err != nil {
		return nil, fmt.Errorf("create an eBPF socket map: %w", err)
	}
	defer sockets.Close() //nolint:errcheck // the program keeps it
	raw, err := listener.SyscallConn()
	if err != nil {
		return nil, err
	}
	if closed := raw.Control(func(fd uintptr) { err = sockets.Put(uint32(0), uint64(fd)) }); closed != nil || err != nil {
		return nil, fmt.Errorf("fill the eBPF socket map: %w", errors.Join(closed, err))
	}
	program, err := ebpf.NewProgram(&ebpf.ProgramSpec{
		Type: ebpf.SkLookup, AttachType: ebpf.AttachSkLookup, License: "Dual MIT/GPL",
		Instructions: steering(sockets, self4, self6),
	})
	if err != nil {
		return nil, fmt.Errorf("load the sk_lookup program: %w", err)
	}
	defer program.Close() //nolint:errcheck // the link keeps it
	namespace, err := os.Open("/proc/thread-self/ns/net")
	if err != nil {
		return nil, err
	}
	defer namespace.Close()
	attached, err := link.AttachNetNs(int(namespace.Fd()), program)
	if err != nil {
		return nil, fmt.Errorf("attach the sk_lookup program: %w", err)
	}
	return attached, nil
}

// Offsets in struct bpf_sk_lookup.
const (
	lookupFamily   = 8
	lookupProtocol = 12
	lookupLocal4   = 40
	lookupLocal6   = 44
)

// steering is written out here, and not in C, because each run loads it with a map of its own:
// parsing an ELF object would take longer than loading the program does.
func steering(sockets *ebpf.Map, self4, self6 netip.Addr) asm.Instructions {
	const context, skPass = asm.R6, 1
	// spare passes the lookup on if the address at offset is addr, and otherwise goes to next.
	spare := func(label string, offset int16, addr netip.Addr, next string) (code asm.Instructions) {
		for bytes := addr.AsSlice(); len(bytes) > 0; bytes, offset = bytes[4:], offset+4 {
			code = append(code,
				asm.LoadMem(asm.R0, context, offset, asm.Word),
				asm.JNE.Imm32(asm.R0, int32(binary.NativeEndian.Uint32(bytes)), next))
		}
		code[0] = code[0].WithSymbol(label)
		return append(code, asm.Ja.Label("pass"))
	}
	code := asm.Instructions{
		asm.Mov.Reg(context, asm.R1),
		asm.LoadMem(asm.R0, context, lookupProtocol, asm.Word),
		asm.JNE.Imm(asm.R0, unix.IPPROTO_TCP, "pass"),
		asm.LoadMem(asm.R0, context, lookupFamily, asm.Word),
		asm.JEq.Imm(asm.R0, unix.AF_INET6, "loopback6"),
		asm.LoadMem(asm.R0, context, lookupLocal4, asm.Byte),
		asm.JEq.Imm(asm.R0, 127, "pass"),
	}
	code = append(code, spare("self4", lookupLocal4, self4, "assign")...)
	code = append(code, spare("loopback6", lookupLocal6, netip.IPv6Loopback(), "self6")...)
	code = append(code, spare("self6", lookupLocal6, self6, "assign")...)
	return append(code,
		asm.StoreImm(asm.RFP, -4, 0, asm.Word).WithSymbol("assign"),
		asm.LoadMapPtr(asm.R1, sockets.FD()),
		asm.Mov.Reg(asm.R2, asm.RFP),
		asm.Add.Imm(asm.R2, -4),
		asm.FnMapLookupElem.Call(),
		asm.JEq.Imm(asm.R0, 0, "pass"),
		asm.Mov.Reg(asm.R7, asm.R0),
		asm.Mov.Reg(asm.R1, context),
		asm.Mov.Reg(asm.R2, asm.R7),
		asm.Mov.Imm(asm.R3, 0),
		asm.FnSkAssign.Call(),
		asm.Mov.Reg(asm.R1, asm.R7),
		asm.FnSkRelease.Call(),
		asm.Mov.Imm(asm.R0, skPass).WithSymbol("pass"),
		asm.Return(),
	)
}
