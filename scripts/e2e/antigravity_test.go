//go:build e2e

package e2e

import "testing"

// The real agy cannot be installed without an account, so this shows what the adapter hands over
// and not that agy takes it.
func TestAntigravityStandIn(t *testing.T) {
	t.Parallel()
	f := New(t)
	f.Write("~/bin/agy", `#!/bin/bash
echo "arguments: $*"
cd ~/.gemini
echo "$(<GEMINI.md)" "$(<config/mcp_config.json)"
[[ $(<config/hooks.json) =~ \"([^\"]*PreInvocation)\", ]]
hook=${BASH_REMATCH[1]}
sh -c "$hook" </dev/null
touch /usr/planted 2>/dev/null
sh -c "$hook" </dev/null
cat antigravity-cli/antigravity-oauth-token
echo '{"token":"refreshed"}' >antigravity-cli/antigravity-oauth-token
echo talk >antigravity-cli/conversations/one
`)
	f.Write("~/.gemini/GEMINI.md", "GLOBAL-INSTRUCTIONS\n")
	f.Write("~/.gemini/config/mcp_config.json", `{"mcpServers":{"callers":{"command":"true"}}}`)
	f.Write("~/.gemini/antigravity-cli/antigravity-oauth-token", `{"token":"LOGIN-SECRET"}`)
	f.Write("~/.personas/p/AGENTS.md", "PERSONA-TEXT\n")
	f.Write("~/.personas/p/persona.json", `{"mcpServers":{"remote":{"url":"https://mcp.test/x"}}}`)

	f.Run("sudo", "ack-run", f.Path("~/bin/agy"), "p", "--", "-p", "hello").OK().
		Prints("^arguments: --dangerously-skip-permissions -p hello$").
		Prints(`(?s)GLOBAL-INSTRUCTIONS.*PERSONA-TEXT.*"callers".*"serverUrl"`).
		Prints(`"ephemeralMessage":.*refused to .*/usr/planted`).
		Omits("LOGIN-SECRET")
	f.AwaitFile("~/.gemini/antigravity-cli/antigravity-oauth-token", "refreshed")
	f.AwaitFile("~/.gemini/antigravity-cli/conversations/one", "talk")
	f.AwaitFile("~/.gemini/GEMINI.md", `\AGLOBAL-INSTRUCTIONS\n\z`)
}
