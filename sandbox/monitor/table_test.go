package monitor

import (
	"fmt"
	"net/netip"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"

	"ack-run/policy/layout"
	"ack-run/sandbox/linux"
	"ack-run/sandbox/rootfs"
	"ack-run/sandbox/wire"
)

// admitted plays requests in order, each of which succeeds if it is let in.
func admitted(ops ...Op) (let []Op) {
	rows, p := table(), &progress{}
	for _, op := range ops {
		if p.admit(op, &rows[op]) == nil {
			p.succeed(op)
			let = append(let, op)
		}
	}
	return let
}

func TestPhases(t *testing.T) {
	launch := []Op{OpIdentify, OpBuild, OpCreateCgroup, OpTrace, OpOpenNetwork, OpWatchOpens, OpConfine, OpSpawn, OpSpawn, OpFinish}
	if got := admitted(launch...); !slices.Equal(got, launch) {
		t.Errorf("of a launch, only %v are let in", got)
	}
	for _, ops := range [][]Op{
		{OpBuild},
		{OpIdentify, OpIdentify},
		{OpIdentify, OpBuild, OpConfine},
		{OpIdentify, OpBuild, OpCreateCgroup, OpSpawn},
		{OpIdentify, OpBuild, OpCreateCgroup, OpConfine, OpOpenNetwork},
		{OpIdentify, OpBuild, OpCreateCgroup, OpConfine, OpForgetOpens},
		{OpIdentify, OpFinish, OpBuild},
	} {
		if got := admitted(ops...); !slices.Equal(got, ops[:len(ops)-1]) {
			t.Errorf("of %v, %v are let in", ops, got)
		}
	}
}

func TestTheManualHasTheWholeTable(t *testing.T) {
	page, err := os.ReadFile("../../docs/architecture.md")
	if err != nil {
		t.Fatal(err)
	}
	_, section, _ := strings.Cut(string(page), "### Requests")
	section, _, _ = strings.Cut(section, "\n## ")
	for _, r := range table() {
		when := map[phase]string{setUp: "Set-up", running: "Running", always: "Any"}[r.phase]
		if r.once {
			when += ", once"
		}
		if line := fmt.Sprintf("\n| `%s` | %s |", r.name, when); !strings.Contains(section, line) {
			t.Errorf("it lacks %s", line)
		}
	}
	if rows := strings.Count(section, "\n| `"); rows != int(numOps) {
		t.Errorf("it has %d rows for %d requests", rows, numOps)
	}
}

func samples() []wire.Message {
	mount := layout.Mount{Kind: layout.MountReadOnly, Path: "/a", Source: "/\xff"}
	return []wire.Message{
		&Header{OpFinish},
		&Identity{linux.User{UID: 1000, GID: 100, Groups: []int{4}}, 4026531836, 77},
		&Number{1 << 40},
		&Tracing{8192, true},
		&Root{rootfs.Spec{Home: "/h", Workspace: "/w", Mounts: []layout.Mount{mount}, Files: []layout.File{{Path: "/f", Data: []byte{0}, Mode: 0o755}}}},
		&Variables{Thread{2}, []int{3}, []string{"A=b"}},
		&Addition{mount, []string{"inner"}, []string{"/kept"}},
		&Cover{Path: "/a", Source: "b", Watched: true},
		&MountPoints{Paths: []string{"/"}},
		&Verdict{Allow: true, Siblings: []string{"a"}},
		&Command{Path: "/bin/sh", Dir: "/", Args: []string{"", "\xff"}, Env: []string{"A=b"}, Umask: 0o22, Limits: []Limit{{7, 1 << 63}}, Terminal: NoTerminal},
		&Signal{Number: 15},
		&Inspection{2, Descriptor, -100},
		&Thread{Tid: 2},
		&Addresses{netip.MustParseAddr("192.0.2.1"), netip.IPv6Loopback()},
		&Port{netip.IPv6Loopback(), 80},
		new(SocketDiagnostics),
	}
}

func emptyLike(t *testing.T, m wire.Message) wire.Message {
	t.Helper()
	empty, ok := reflect.TypeAssert[wire.Message](reflect.New(reflect.TypeOf(m).Elem()))
	if !ok {
		t.Fatalf("%T is no pointer", m)
	}
	return empty
}

func TestMessagesArriveAsSent(t *testing.T) {
	for _, sent := range samples() {
		data, err := wire.Encode(sent)
		got := emptyLike(t, sent)
		if err != nil || wire.Decode(data, got) != nil || !reflect.DeepEqual(got, sent) {
			t.Errorf("sent %+v, got %+v (%v)", sent, got, err)
		}
	}
}

// FuzzRequests sends any bytes as the argument of any request. One that is taken must be within its
// bounds, and so encode again.
func FuzzRequests(f *testing.F) {
	for i, sample := range samples() {
		data, _ := wire.Encode(sample)
		f.Add(uint8(i), data)
	}
	f.Fuzz(func(t *testing.T, which uint8, data []byte) {
		all := samples()
		m := emptyLike(t, all[int(which)%len(all)])
		if wire.Decode(data, m) == nil {
			if _, err := wire.Encode(m); err != nil {
				t.Errorf("took %+v, which is out of bounds: %v", m, err)
			}
		}
		ours, theirs, err := wire.Pair()
		if err != nil {
			t.Fatal(err)
		}
		defer theirs.Close()
		_ = linux.Send(int(ours), linux.Packet{Data: data[:min(len(data), 16<<10)]}) // an empty one is as good as none
		ours.Close()
		_, _ = table()[Op(which)%numOps].serve(&call{Channel: theirs}) // it reads the argument, and must not hang or panic
	})
}
