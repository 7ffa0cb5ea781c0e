package compose

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"

	"ack-run/overlay/document"
	"ack-run/overlay/harness"
)

// Server is an MCP server, with the other spellings that people copy from the harnesses' own files.
type Server struct {
	harness.Server
	Type        harness.Transport `json:"type"`
	BearerToken string            `json:"bearer_token_env_var"`
	Description string            `json:"description"`
}

func (s Server) resolve(name string) (harness.Server, error) {
	server := s.Server
	server.BearerTokenEnvVar = cmp.Or(s.BearerTokenEnvVar, s.BearerToken)
	server.Transport = harness.Transport(strings.ToLower(string(cmp.Or(s.Transport, s.Type))))
	if server.Transport == "streamable-http" {
		server.Transport = harness.TransportHTTP
	}
	transports := []harness.Transport{harness.TransportStdio}
	switch {
	case name == "":
		return server, errors.New("a server needs a name")
	case !enabled(server):
		return server, nil
	case (s.Command == "") == (s.URL == ""):
		return server, fmt.Errorf(`server %q needs exactly one of "command" and "url"`, name)
	case s.URL != "":
		transports = []harness.Transport{harness.TransportHTTP, harness.TransportSSE}
		if address, err := url.Parse(s.URL); err != nil || address.Host == "" || !strings.HasPrefix(address.Scheme, "http") {
			return server, fmt.Errorf(`server %q needs a "url" that starts with http:// or https://`, name)
		}
	}
	if server.Transport = cmp.Or(server.Transport, transports[0]); !slices.Contains(transports, server.Transport) {
		return server, fmt.Errorf("server %q cannot have the transport %q, only %q", name, server.Transport, transports)
	}
	return server, nil
}

func enabled(server harness.Server) bool { return server.Enabled == nil || *server.Enabled }

// addServersOf takes the first of the three places where persona.json may list servers.
func (c *composer) addServersOf(doc *document.Document, settings Settings) error {
	file, used := doc.File(), ""
	for _, place := range []struct {
		key     string
		servers map[string]Server
	}{{"mcp.servers", settings.MCP.Servers}, {"mcp.mcpServers", settings.MCP.MCPServers}, {"mcpServers", settings.MCPServers}} {
		if len(place.servers) == 0 {
			continue
		}
		if used != "" {
			c.warnf("%s: %s hides the servers under %s", file, used, place.key)
			continue
		}
		used = place.key
		for _, name := range slices.Sorted(maps.Keys(place.servers)) {
			if err := c.addServer(file, name, place.servers[name]); err != nil {
				return doc.Place(err, append(strings.Split(used, "."), name)...)
			}
		}
	}
	return nil
}

func (c *composer) addServer(owner, name string, given Server) error {
	server, err := given.resolve(name)
	if err != nil {
		return err
	}
	held := c.Servers[name]
	err = agree(c, "server", name, owner, &held, server)
	c.Servers[name] = held
	return err
}
