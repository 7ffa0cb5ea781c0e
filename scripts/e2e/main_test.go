//go:build e2e

package e2e

import (
	"fmt"
	"os"
	"testing"

	"ack-run/scripts/testhost"
)

func TestMain(m *testing.M) {
	if err := testhost.Require(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	m.Run()
}

func TestScript(t *testing.T) { RunScripts(t, "testdata") }
