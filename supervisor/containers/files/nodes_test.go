package files

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/jacobsa/fuse/fuseops"
	"golang.org/x/sys/unix"
)

func TestOnlyGrowthFromOutsideIsReported(t *testing.T) {
	file, err := os.Create(filepath.Join(t.TempDir(), "log"))
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	fd := int(file.Fd())
	s := &server{nodes: newNodes("/")}
	id, _ := s.nodes.found(fuseops.RootInodeID, "log", &unix.Stat_t{}, func() mountInfo { return mountInfo{} })

	if err := s.writeAs(&fuseops.WriteFileOp{Inode: id, Handle: fuseops.HandleID(fd), Data: []byte("inside")}, 0); err != nil {
		t.Fatal(err)
	}
	if _, grownTo := s.nodes.opened(id, fd); grownTo != 0 {
		t.Errorf("after a container's write, the file has grown to %d, want no report", grownTo)
	}
	if _, err := file.WriteString("from outside"); err != nil {
		t.Fatal(err)
	}
	if _, grownTo := s.nodes.opened(id, fd); grownTo != 12 {
		t.Errorf("after a write from outside, the file has grown to %d, want 12", grownTo)
	}
}
