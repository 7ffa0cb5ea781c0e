package grants

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"ack-run/policy"
)

const (
	sshDir      = policy.RunDir + "/ssh/"
	systemSSH   = "/etc/ssh"
	maxSSHDepth = 16 // OpenSSH's own limit
	maxSSHFiles = 256
	maxSSHFile  = 16 << 20
)

func (b *builder) addSSHAgent() error {
	const fix = "start one with `eval $(ssh-agent)`, and add your key with ssh-add"
	if b.host.Env["SSH_AUTH_SOCK"] == "" {
		return hint(errors.New("SSH_AUTH_SOCK is not set"), fix)
	}
	path, err := filepath.EvalSymlinks(b.host.Env["SSH_AUTH_SOCK"])
	if err != nil {
		return hint(err, fix)
	}
	b.plan.Command.Env["SSH_AUTH_SOCK"] = b.addBroker(policy.BrokerSSHAgent, "ssh-agent.sock", path)
	b.copySSHSettings()
	return nil
}

// sshCopy copies the caller's ssh settings.
type sshCopy struct {
	*builder
	dir   string // the caller's ~/.ssh
	files int

	withoutPublic  []string // the keys that IdentityFile names, and that have no .pub file
	hostsWithKeys  []string // the patterns of the blocks that have an IdentityFile
	identitiesOnly bool     // some block offers only the keys that it names
}

// copySSHSettings shows the caller's settings, known hosts and public keys. They become the system's
// settings, which leaves ~/.ssh to the run.
func (b *builder) copySSHSettings() {
	c := sshCopy{builder: b, dir: b.plan.Places.Home + "/.ssh"}
	entries, _ := os.ReadDir(c.dir)
	for _, entry := range entries {
		if strings.HasSuffix(entry.Name(), ".pub") { // IdentityFile may name any of them with a token such as %h
			c.copyPublicKey(c.dir + "/" + entry.Name())
		}
	}
	all := []string{"*"}
	settings := c.read(c.dir+"/config", c.dir, all, 0) + "Host *\n" + c.read(systemSSH+"/ssh_config", systemSSH, all, 0) +
		"Host *\n" + c.knownHosts([]string{"~/.ssh/known_hosts", "~/.ssh/known_hosts2"})
	if c.identitiesOnly {
		settings += c.defaultIdentities()
		c.derivePublicKeys()
	}
	b.addFiles(policy.File{Path: systemSSH + "/ssh_config", Data: []byte(settings)})
}

// hostPath expands the ways in which ssh's settings name the home.
func (c *sshCopy) hostPath(name string) string {
	for _, home := range []string{"~/", "%d/", "${HOME}/"} {
		if rest, inHome := strings.CutPrefix(name, home); inHome {
			return filepath.Join(c.plan.Places.Home, rest)
		}
	}
	return filepath.Clean(name)
}

// copyPath returns where the run sees the copy of a file of the host's.
func (c *sshCopy) copyPath(path string) string {
	if rest, inDir := strings.CutPrefix(path, c.dir+"/"); inDir {
		return sshDir + rest
	}
	return sshDir + "elsewhere" + path
}

// addCopy reports whether the run has a copy of the file. Nil data adds none.
func (c *sshCopy) addCopy(path string, data []byte) bool {
	copied := c.copyPath(path)
	if data != nil && !c.hasFile(copied) {
		c.addFiles(policy.File{Path: copied, Data: data})
	}
	return c.hasFile(copied)
}

func (c *sshCopy) copyPublicKey(path string) bool {
	key := c.host.readFile(path)
	return !strings.Contains(string(key), "PRIVATE") && c.addCopy(path, key)
}

// knownHosts returns a setting that adds new hosts to the run's own files, and also reads copies of the caller's.
func (c *sshCopy) knownHosts(names []string) string {
	files := slices.Clone(names)
	for _, name := range names {
		if path := c.hostPath(name); c.addCopy(path, c.host.readFile(path)) {
			files = append(files, c.copyPath(path))
		}
	}
	return sshLine("UserKnownHostsFile", files...)
}

// identity returns the setting with which the run's ssh finds the public half of a key, and so picks the agent's key.
// A key outside ~/.ssh keeps its own name too, since the run may be able to read it.
func (c *sshCopy) identity(keyword, name string) (settings string) {
	path := c.hostPath(name)
	inDir := policy.Within(path, c.dir)
	if !inDir {
		settings = sshLine(keyword, name)
	}
	key := strings.TrimSuffix(path, ".pub")
	c.copyPublicKey(key + "-cert.pub")
	if !c.copyPublicKey(key + ".pub") {
		if !inDir && !c.host.isTrusted(key) {
			return settings
		}
		c.withoutPublic = append(c.withoutPublic, key)
	}
	return settings + sshLine(keyword, c.copyPath(path))
}

// defaultIdentities returns a block that names ssh's default keys. As ssh does, it leaves out the hosts that have
// a key of their own, where a second one could log in to another account.
func (c *sshCopy) defaultIdentities() string {
	hosts := strings.Join(append([]string{"*"}, c.hostsWithKeys...), ",!")
	block := fmt.Sprintf("Match originalhost \"%s\" host \"%[1]s\"\n", hosts)
	for _, name := range []string{"id_rsa", "id_ecdsa", "id_ecdsa_sk", "id_ed25519", "id_ed25519_sk"} {
		if _, err := os.Stat(c.dir + "/" + name); err == nil || c.hasFile(sshDir+name+".pub") {
			block += c.identity("IdentityFile", c.dir+"/"+name)
		}
	}
	return block
}

// derivePublicKeys serves the keys that come without a .pub file, as those from a cloud's console do.
func (c *sshCopy) derivePublicKeys() {
	for _, key := range c.withoutPublic {
		if c.preview || !c.host.isTrusted(key) || c.hasFile(c.copyPath(key+".pub")) {
			continue
		}
		if public, err := c.host.Output("ssh-keygen", "-y", "-P", "", "-f", key); err == nil {
			c.addCopy(key+".pub", public)
		}
	}
}

// readFile returns nil for anything but a plain file that the run could not have planted.
func (h Host) readFile(path string) []byte {
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() || info.Size() > maxSSHFile || !h.isTrusted(path) {
		return nil
	}
	data, _ := os.ReadFile(path)
	return data
}

// read returns an ssh_config file without its comments and the settings that name host sockets. It copies the
// files that it names. hosts are the patterns of the block that it starts in.
func (c *sshCopy) read(path, base string, hosts []string, depth int) string {
	if c.files++; depth > maxSSHDepth || c.files > maxSSHFiles {
		return ""
	}
	var text strings.Builder
	for line := range strings.Lines(string(c.host.readFile(path))) {
		line = strings.TrimSpace(line) + "\n"
		words := sshWords(line)
		if len(words) < 2 {
			continue
		}
		switch keyword, values := strings.ToLower(words[0]), words[1:]; keyword {
		case "controlmaster", "controlpath", "controlpersist", "identityagent", "setenv":
			continue
		case "host":
			hosts = slices.DeleteFunc(values, func(pattern string) bool { return strings.HasPrefix(pattern, "!") })
		case "match":
			hosts = []string{"*"} // it may apply to any
		case "identitiesonly":
			c.identitiesOnly = c.identitiesOnly || !strings.EqualFold(values[0], "no")
		case "identityfile":
			c.hostsWithKeys = append(c.hostsWithKeys, hosts...)
			fallthrough
		case "certificatefile":
			line = c.identity(words[0], values[0])
		case "userknownhostsfile":
			line = c.knownHosts(values)
		case "include":
			line = ""
			for _, included := range expandIncludes(values, base, c.plan.Places.Home) {
				data := c.read(included, base, hosts, depth+1)
				copied := fmt.Sprintf("%sinclude-%d", sshDir, len(c.plan.Files))
				c.addFiles(policy.File{Path: copied, Data: []byte(data)})
				line += "Include " + copied + "\n"
			}
		}
		text.WriteString(line)
	}
	return text.String()
}

// sshWords returns the keyword and values of a line, up to its comment.
func sshWords(line string) []string {
	line = strings.TrimSpace(line)
	end := strings.IndexAny(line+" ", " \t=")
	if end == 0 || line[0] == '#' {
		return nil
	}
	words := []string{line[:end]}
	for rest := strings.TrimLeft(line[end:], " \t="); rest != "" && rest[0] != '#'; rest = strings.TrimLeft(rest, " \t") {
		var word string
		word, rest = cutSSHValue(rest)
		words = append(words, word)
	}
	return words
}

// cutSSHValue reads one value as ssh does. Quotes of either kind keep it together, and a backslash escapes
// a quote, a backslash or a space outside quotes.
func cutSSHValue(text string) (value, rest string) {
	var word []byte
	var quote byte
	for i := 0; i < len(text); i++ {
		switch c := text[i]; {
		case c == '\\' && i+1 < len(text) && (strings.IndexByte(`'"\`, text[i+1]) >= 0 || quote == 0 && text[i+1] == ' '):
			i++
			word = append(word, text[i])
		case quote == 0 && (c == ' ' || c == '\t'):
			return string(word), text[i:]
		case quote == 0 && (c == '"' || c == '\''):
			quote = c
		case quote != 0 && c == quote:
			quote = 0
		default:
			word = append(word, c)
		}
	}
	return string(word), ""
}

// sshLine writes a setting, with each value quoted.
func sshLine(keyword string, values ...string) string {
	escape, words := strings.NewReplacer(`\`, `\\`, `"`, `\"`), []string{keyword}
	for _, value := range values {
		words = append(words, `"`+escape.Replace(value)+`"`)
	}
	return strings.Join(words, " ") + "\n"
}

func expandIncludes(patterns []string, base, home string) (paths []string) {
	for _, pattern := range patterns {
		if rest, inHome := strings.CutPrefix(pattern, "~/"); inHome {
			pattern = filepath.Join(home, rest)
		} else if !filepath.IsAbs(pattern) {
			pattern = filepath.Join(base, pattern)
		}
		matches, _ := filepath.Glob(pattern)
		paths = append(paths, matches...)
	}
	return paths
}
