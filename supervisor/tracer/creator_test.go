//go:build e2e

package tracer

import (
	"bufio"
	"os/exec"
	"syscall"
	"testing"

	"github.com/cilium/ebpf/btf"

	"ack-run/bpf"
)

func TestReadCreatorSeesOnlyTheUsersOwnThreads(t *testing.T) {
	r := newRig(t, Config{}, "sh")
	kernel, err := btf.LoadKernelSpec()
	must(t, err)
	_, err = kernel.AnyTypeByName("bpf_task_from_vpid")
	supported := err == nil
	for _, test := range []struct {
		setUp string
		uid   uint32
		want  bpf.Creator
	}{
		{"umask 027; ulimit -n 1000", 0, bpf.Creator{Umask: 0o027, HasRoom: true}},
		{"umask 077; ulimit -n 20", 0, bpf.Creator{Umask: 0o077}},
		{"umask 027", 65534, bpf.Creator{}},
	} {
		shell := exec.Command("sh", "-c", test.setUp+"; echo; exec sleep 600")
		shell.Dir, shell.SysProcAttr = "/", &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: test.uid}}
		output, err := shell.StdoutPipe()
		must(t, err)
		must(t, shell.Start())
		_, err = bufio.NewReader(output).ReadByte()
		must(t, err)
		got, known := r.ReadCreator(shell.Process.Pid)
		must(t, shell.Process.Kill())
		_ = shell.Wait() // it was killed
		if known != (supported && test.uid == 0) || supported && got != test.want {
			t.Errorf("after %q as user %d: got %+v, %t", test.setUp, test.uid, got, known)
		}
		if _, known := r.ReadCreator(shell.Process.Pid); known {
			t.Error("a thread that has ended is known")
		}
	}
}
