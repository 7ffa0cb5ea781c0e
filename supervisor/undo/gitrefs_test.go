package undo

import (
	"maps"
	"testing"
)

func TestTakingChangesOutOfPackedRefs(t *testing.T) {
	const header, main, moved, tag = "# pack-refs with: peeled sorted \n", "1 refs/heads/main\n", "2 refs/heads/main\n", "3 refs/tags/v1\n^1\n"
	const mine = "4 refs/heads/mine\n"
	for _, test := range []struct {
		name, before, after, current, want string
		clean                              bool
	}{
		{"a deleted tag", main + tag, main, moved + mine, moved + mine + tag, true},
		{"a packed tag", main, main + tag, main + mine + tag, main + mine, true},
		{"no change", main, main, moved + mine, moved + mine, true},
		{"a ref that is back already", main, moved, main, main, true},
		{"a ref that has moved since", "", main, moved + mine, mine, false},
	} {
		list := parsePackedRefs([]byte(header + test.current))
		clean := list.takeOut(parsePackedRefs([]byte(test.before)), parsePackedRefs([]byte(test.after)))
		if got := string(list.format()); got != header+test.want || clean != test.clean {
			t.Errorf("%s: got %q, clean %v", test.name, got, clean)
		}
	}
}

func FuzzPackIndex(f *testing.F) {
	head := append([]byte("\xfftOc\x00\x00\x00\x02"), make([]byte, 256*4)...)
	head[len(head)-1] = 1
	f.Add(append(head, make([]byte, 20+8+2*20)...))
	f.Fuzz(func(t *testing.T, data []byte) {
		if pack, ok := parsePackIndex(data); ok && pack.count() == 1 && !pack.has(pack.at(0)) {
			t.Errorf("the one object of %q is not found", data)
		}
	})
}

func FuzzPackedRefs(f *testing.F) {
	f.Add([]byte("# pack-refs with: peeled\n1 refs/heads/main\n3 refs/tags/v1\n^1"))
	f.Fuzz(func(t *testing.T, data []byte) {
		list := parsePackedRefs(data)
		if again := parsePackedRefs(list.format()); again.header != list.header || !maps.Equal(again.entries, list.entries) {
			t.Errorf("%q is read as %v, and then as %v", data, list, again)
		}
	})
}
