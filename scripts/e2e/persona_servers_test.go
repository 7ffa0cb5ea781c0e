//go:build e2e

package e2e

import (
	"testing"

	"ack-run/scripts/mock"
)

// Each harness has its own names for a server's tools, and its own idea of what to expand in a command line.
func TestPersonasServerMeansTheSameUnderEachHarness(t *testing.T) {
	t.Parallel()
	for harness, prefix := range map[string]string{
		"gemini": "mcp_My-db2_", "opencode": "My-db2_", "omp": "mcp__my_db2_", "copilot": "My-db2-",
	} {
		t.Run(harness, func(t *testing.T) {
			t.Parallel()
			f := New(t)
			f.Setenv("SHOP=books", "SHOP_TOKEN=hush-hush-hush")
			f.Write("~/bin/server", "#!/bin/sh\necho \"$@\" >arguments\nexec mock mcp\n")
			f.Write("~/.personas/p/AGENTS.md", "")
			f.Write("~/.personas/p/persona.json", `{
				"include": [{"persona": "dev"}],
				"mcpServers": {"My-db2": {"command": "~/bin/server", "args": ["${SHOP}", "${UNSET:-none}", "${SHOP_TOKEN}"]}},
				"policy": {"mcpServers": {"allow": ["My-db2"]}, "tools": {"deny": ["mcp__My-db2__getenv"]}}
			}`)
			f.Agent(harness, []string{"p"}, mock.Tool(prefix+"echo", `{"text":"served"}`), mock.Tool(prefix+"getenv", `{"name":"SHOP"}`)).
				Heard(0, "echo: served").NeverHeard("SHOP=").Exit.Warns("does not get SHOP_TOKEN")
			f.Run("cat", "arguments").Prints("^books none").Omits("hush")
		})
	}
}
