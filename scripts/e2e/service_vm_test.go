//go:build e2e && vm

package e2e

import (
	"slices"
	"testing"
	"time"
)

func TestVMPackageComesAndGoes(t *testing.T) {
	requireVM(t)
	f := serviceUser(t)
	f.Root("systemctl", "enable", "--now", "ack-run-guard@log").OK()
	f.Root("dpkg", "--purge", "ack-run").OK()
	f.Root("sh", "-c", "find /usr/bin /usr/lib/sys* /usr/share /etc /run/*.socket -name '*ack-run*' ! -name ack-run-test-host; pgrep -a ack-run; true").
		Omits("ack-run")
	f.Root("sh", "-c", "dpkg --install /src/bin/packages/*.deb").OK()
	f.Run("ack-run", "true", "dev").OK()
}

// Every launch must succeed. The times are only reported.
func TestVMLaunchTimes(t *testing.T) {
	requireVM(t)
	const rounds = 21
	member, sudoer := serviceUser(t), New(t)
	timed := func(f *Fixture, argv ...string) time.Duration {
		start := time.Now()
		f.Run(argv...).OK()
		return time.Since(start)
	}
	var socket, sudo []time.Duration
	for range rounds {
		socket = append(socket, timed(member, "ack-run", "true", "dev"))
		sudo = append(sudo, timed(sudoer, "sudo", "ack-run", "true", "dev"))
	}
	slices.Sort(socket)
	slices.Sort(sudo)
	t.Logf("median of %d launches: socket %v, sudo %v", rounds, socket[rounds/2].Round(time.Millisecond), sudo[rounds/2].Round(time.Millisecond))
}
