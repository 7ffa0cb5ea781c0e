package bpf

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"

	"github.com/cilium/ebpf"
	"golang.org/x/sys/unix"
)

// slot is a ring buffer that one run at a time borrows. Handing the programs a new ring waits for
// an RCU grace period, so rings are kept, as many as there have been runs at once.
type slot struct {
	number uint32
	claim  *os.File // locked; it comes free however its holder ends
	ring   *ebpf.Map
}

func slotDir(object *pinned, number uint32) string {
	return object.path("slot-" + strconv.Itoa(int(number)))
}

func lockSlot(object *pinned, number uint32) (*os.File, error) {
	return lockFolder(slotDir(object, number), unix.LOCK_EX|unix.LOCK_NB)
}

func claimSlot(object *pinned) (*slot, error) {
	for number := range uint32(traceLimitLIMIT_RUNS) {
		if err := os.Mkdir(slotDir(object, number), 0o700); err != nil && !errors.Is(err, fs.ErrExist) {
			return nil, err
		}
		claim, err := lockSlot(object, number)
		if errors.Is(err, unix.EWOULDBLOCK) {
			continue
		} else if err != nil {
			return nil, err
		}
		path := filepath.Join(claim.Name(), "ring")
		ring, err := ebpf.LoadPinnedMap(path, nil)
		if errors.Is(err, fs.ErrNotExist) {
			ring, err = makeRing(object, number, path)
		}
		if err != nil {
			claim.Close()
			return nil, err
		}
		return &slot{number, claim, ring}, nil
	}
	return nil, fmt.Errorf("%d runs are under way, which is the limit", traceLimitLIMIT_RUNS)
}

func makeRing(object *pinned, number uint32, path string) (*ebpf.Map, error) {
	rings, err := object.openMap(traceMapRings)
	if err != nil {
		return nil, err
	}
	defer rings.Close() //nolint:errcheck // only a descriptor
	ring, err := ebpf.NewMap(&ebpf.MapSpec{Type: ebpf.RingBuf, MaxEntries: uint32(traceLimitLIMIT_RING)})
	if err != nil {
		return nil, err
	}
	if err = rings.Put(number, ring); err == nil {
		err = ring.Pin(path)
	}
	if err != nil {
		return nil, errors.Join(err, ring.Close())
	}
	return ring, nil
}

// forgetDeadRuns removes the entries of runs whose supervisors were killed.
func forgetDeadRuns(object *pinned, runs *ebpf.Map, own uint32) {
	var cgroup uint64
	var run traceRun
	slots := map[uint64]uint32{}
	for entries := runs.Iterate(); entries.Next(&cgroup, &run); {
		slots[cgroup] = run.Slot
	}
	for cgroup, number := range slots {
		if number == own {
			_ = runs.Delete(cgroup) // another launch may have been first
		} else if claim, err := lockSlot(object, number); err == nil {
			_ = runs.Delete(cgroup)
			claim.Close()
		}
	}
}
