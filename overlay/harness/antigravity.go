package harness

import (
	"fmt"
	"strings"
	"unicode/utf8"

	"ack-run/overlay/harness/config"
	"ack-run/policy"
)

// antigravityLimit is the stated size of an instruction file, in characters. Antigravity silently truncates longer
// ones.
const antigravityLimit = 12_000

// antigravity is based on its users' reports, and has not been tested with the real program.
func antigravity() spec {
	return spec{
		name: "antigravity", Definition: antigravityData(), inject: injectAntigravity,
	}
}

func antigravityData() Definition {
	return Definition{
		Executables: []string{"agy", "antigravity"}, InstructionFile: "GEMINI.md",
		Flags: grammar{
			Aliases:     words("-p=--print"),
			Switches:    words("--dangerously-skip-permissions --sandbox"),
			Utilities:   words("plugin"),
			ChoosesMode: words("--dangerously-skip-permissions"),
			Removed:     words("--sandbox"),
			Controlled:  words("--dangerously-skip-permissions --sandbox"),
		},
		Tools: toolNames{VendorSide: words("websearch")},
		ProjectFiles: projectFiles{
			Files: []string{".agents/hooks.json", ".agents/mcp_config.json"},
		},
		Folder: stateFolder{Path: ".gemini", Shown: words("*.md skills")},
		Model:  modelAccess{Vendors: keysForFirst("GEMINI_API_KEY", googleHosts+" www.googleapis.com")},
		Bypass: delivery{Args: words("--dangerously-skip-permissions")},
	}
}

func injectAntigravity(f folder) {
	r, own := f.run, f.folder(f.inside("antigravity-cli"))
	own.fill(stateFolder{
		Logins: words("antigravity-oauth-token"), Scratch: words("installation_id"), History: words("conversations"),
		Settings: map[string]settingsFile{"settings.json": {Harmless: words("model modelProvider colorScheme")}},
	})
	own.history("brain")
	if exists(own.onHost("installation_id")) { // so it has been used
		own.warnOfKeyring("", "antigravity-oauth-token")
	}
	antigravityInstructions(f)
	r.refuseIgnored(".agents/hooks.json .agents/mcp_config.json")

	shared := r.folder(f.inside("config"))
	shared.show("skills plugins")
	callers := config.Get[table](parseLeniently("", r.read(shared.onHost("mcp_config.json"))), "mcpServers")
	r.keepCallersServers(callers)
	servers := r.serverTable(func(s Server) table {
		if s.Transport == TransportStdio {
			return usualServer(s)
		}
		return table{"serverUrl": s.URL, "headers": s.Headers}
	})
	for name, server := range callers {
		if servers[name] == nil && r.allowsServer(name) {
			servers[name] = server
		}
	}
	shared.generate("mcp_config.json", r.format("", table{"mcpServers": servers}))

	// PreInvocation, before each request, is the only event that can tell the model anything.
	hooks := parseLeniently("", r.read(shared.onHost("hooks.json")))
	hooks["ack-run"] = table{"PreInvocation": []table{commandHook(r.hookLine("PreInvocation"))}}
	shared.generate("hooks.json", r.format("", hooks))
}

func antigravityInstructions(f folder) {
	if f.brief.ReplacePrompt {
		f.refuse("add to the prompt instead", "antigravity's built-in prompt cannot be replaced")
	}
	// A space ends any import by @path that could lead to the login, which lies below this file.
	addition := strings.NewReplacer("@/", "@ /", "@~", "@ ~", "@.", "@ .", "@antigravity-cli", "@ antigravity-cli").
		Replace(paragraphs(Instructions(f.brief), f.listSkills(), f.listCommands()))
	all := paragraphs(string(f.read(f.onHost("GEMINI.md"))), addition)
	if found := f.inProject("GEMINI.md", "AGENTS.md"); found != nil && f.brief.ReplaceProject {
		f.cannot("antigravity has no way to leave out %s, so the model gets it as well as the persona", found[0])
	}
	if size := utf8.RuneCountInString(all); size > antigravityLimit {
		f.check(&policy.HintError{
			Err: fmt.Errorf("the persona and ~/.gemini/GEMINI.md come to %d characters, and antigravity reads %d", size, antigravityLimit),
			Fix: "shorten them, or move a part into a skill",
		})
	}
	f.generate("GEMINI.md", all)
}
