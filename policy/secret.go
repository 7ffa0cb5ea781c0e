package policy

import (
	"crypto/sha256"
	"fmt"
	"path"
	"slices"
	"strings"
)

// Server is a stdio MCP server with a network and credentials that the harness's other children lack.
// They hold for a process that the harness starts with exactly this Argv, and for all that it starts.
type Server struct {
	Name        string              `json:"name"`
	Argv        []string            `json:"argv"`
	Network     Network             `json:"network,omitzero"`
	Credentials map[string][]string `json:"credentials,omitzero"`
}

// ServerStartedBy names the Server that e starts, if any. e must be the first exec of a child of the
// harness: after any other, a command could have chosen the server's environment.
func (p *Plan) ServerStartedBy(e Exec) string {
	for _, server := range p.Servers {
		if len(e.Argv) == len(server.Argv) && e.Dir == p.Command.Dir &&
			path.Base(e.Argv[0]) == path.Base(server.Argv[0]) && slices.Equal(e.Argv[1:], server.Argv[1:]) {
			return server.Name
		}
	}
	return ""
}

// Placeholder stands for a variable's secret value inside a run. It keeps the vendor's prefix, by which
// clients tell one kind of key from another, and is the same in every run.
func Placeholder(name, value string) string {
	var kind string
	for _, prefix := range []string{"sk-", "sk-proj-", "sk-ant-", "sk-ant-api03-", "sk-ant-oat01-", "ghp_", "gho_", "github_pat_", "glpat-", "AIza"} {
		if strings.HasPrefix(value, prefix) {
			kind = prefix
		}
	}
	sum := sha256.Sum256([]byte(name))
	return fmt.Sprintf("%sack_run_placeholder_%x", kind, sum[:10])
}
