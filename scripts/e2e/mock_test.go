//go:build e2e

package e2e

import (
	"strings"
	"testing"

	"ack-run/scripts/mock"
)

// With no sandbox in between, a failure here is the mock's or the harness's, never ack-run's.
func TestMockDrivesBareHarness(t *testing.T) {
	t.Parallel()
	for _, harness := range mock.Harnesses("") {
		t.Run(harness.Name, func(t *testing.T) {
			t.Parallel()
			f := New(t)
			model := f.Model(mock.Shell("echo $((6 * 7))th | tee answer"), mock.Shell("cat absent"), mock.Say("Both ran."))
			f.Run(f.Harness(harness.Name, model.URL).Command()...).OK().Prints("Both ran.")
			f.AwaitFile("answer", "^42th$")
			for step, want := range []string{"42th", "No such file"} {
				if got := model.Result(step); !strings.Contains(got, want) {
					t.Errorf("step %d returned %q, want %q in it", step, got, want)
				}
			}
		})
	}
}
