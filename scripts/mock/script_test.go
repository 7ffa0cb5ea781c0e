package mock

import (
	"reflect"
	"testing"
)

func TestParseScript(t *testing.T) {
	got, err := ParseScript("# a comment\n\nshell cat <<END\n\tone\n\tEND\ntool Read {\"path\": \"a b\"}\nsay Done.")
	want := []Step{Shell("cat <<END\none\nEND"), Tool("Read", `{"path": "a b"}`), Say("Done.")}
	if err != nil || !reflect.DeepEqual(got, want) {
		t.Fatalf("got %q, %v; want %q", got, err, want)
	}
	for _, script := range []string{"run ls", "tool Read", "tool Read {path}"} {
		if steps, err := ParseScript(script); err == nil {
			t.Errorf("%q gave %q, want an error", script, steps)
		}
	}
}
