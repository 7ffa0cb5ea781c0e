package conformance

import (
	"flag"
	"os"
	"testing"
)

var update = flag.Bool("update", false, "rewrite the capability matrix")

func TestMatrixIsCurrent(t *testing.T) {
	const page = "../../docs/capabilities.md"
	if *update {
		if err := os.WriteFile(page, []byte(Matrix()), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	if text, err := os.ReadFile(page); err != nil || string(text) != Matrix() {
		t.Errorf("docs/capabilities.md is stale (%v); run: go test ./scripts/conformance -update", err)
	}
}
