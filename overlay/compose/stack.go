package compose

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strconv"
	"strings"

	"ack-run/overlay/document"
	"ack-run/overlay/harness"
	"ack-run/overlay/source"
	"ack-run/policy"
)

// stackFile is stack.yaml.
type stackFile struct {
	Name         string                  `json:"name"`
	Description  string                  `json:"description"`
	Extends      string                  `json:"extends"`
	Harness      string                  `json:"harness"`
	Harnesses    []string                `json:"harnesses"`
	Instructions string                  `json:"instructions"`
	Recipes      []string                `json:"recipes"`
	Services     []string                `json:"services"`
	Permissions  permissions             `json:"permissions"`
	State        *stackState             `json:"state"`
	ForwardGit   *bool                   `json:"forward_git_credentials"`
	Settings     map[string]document.Raw `json:"settings"`
	Delivery
	Restrictions

	// These need a container. They are skipped with a warning.
	Hatago       document.Unread `json:"hatago"`
	HubTransport document.Unread `json:"hub_transport"`
	IsolatedAuth document.Unread `json:"isolated_auth"`
	SSHKeys      document.Unread `json:"ssh_keys"`
	ForwardAWS   document.Unread `json:"forward_aws_sso"`
}

type stackState struct {
	SessionState stateKind `json:"session_state"`
	Persist      *bool     `json:"persist"`
}

type stateKind string

// Choices lists the values.
func (stateKind) Choices() []string { return []string{"host", "volume"} }

// permissions says whether the harness asks before it acts.
type permissions string

// Choices lists the values. Those after the first two are Claude's names for its modes.
func (permissions) Choices() []string {
	return []string{"prompt", "yolo", "bypassPermissions", "default", "auto", "acceptEdits", "plan", "dontAsk"}
}

func (p permissions) bypasses() bool { return p == "yolo" || p == "bypassPermissions" }

// stackLayer is one stack of an extends chain, or the built-in persona at its base, which has only an entry.
type stackLayer struct {
	entry Entry
	doc   *document.Document
	stackFile
}

// StackHarness returns the harness that a stack starts when the command line names none.
func (l *Library) StackHarness(entry Entry) (string, error) {
	c := l.newComposer(entry, harness.For(""))
	layers, err := c.readLayers(entry)
	if err != nil {
		return "", err
	}
	c.chooseHarness(layers)
	return c.Harness, nil
}

// readLayers returns the chain of stacks that this one extends, from the base to the stack itself.
func (c *composer) readLayers(entry Entry) ([]stackLayer, error) {
	var layers []stackLayer
	var outer chain
	for {
		given, doc, err := readManifest(c, entry, c.checkStack)
		if err != nil {
			return nil, err
		}
		if given.Name != entry.Name {
			return nil, doc.Place(fmt.Errorf("the stack needs its folder's name: %q", "name: "+entry.Name), "name")
		}
		if harness.For(entry.Name).Known() {
			return nil, doc.Place(errors.New("a stack cannot have the name of a harness"), "name")
		}
		layers = slices.Insert(layers, 0, stackLayer{entry, doc, given})
		if given.Extends == "" {
			return layers, nil
		}
		outer = append(outer, entry.Folder.Real)
		steps := []searchStep{{KindStack, []source.Root{entry.Root}}, {KindStack, c.catalogs}, {KindPersona, []source.Root{c.builtin}}}
		if given.Extends == entry.Name { // it builds on the built-in persona that it hides
			slices.Reverse(steps)
		}
		entry, err = c.find(given.Extends, steps...)
		if err == nil && entry.Kind == KindPersona {
			return slices.Insert(layers, 0, stackLayer{entry: entry}), nil
		} else if err == nil {
			_, err = outer.enter(source.File{Path: entry.Path(), Real: entry.Folder.Real}, c.search.MaxDepth)
		}
		if err != nil {
			return nil, doc.Place(err, "extends")
		}
	}
}

func (c *composer) checkStack(given stackFile) (err error) {
	if given.Harness != "" {
		_, err = c.harnessNames([]string{given.Harness})
	}
	if err == nil {
		_, err = c.harnessNames(given.Harnesses)
	}
	return cmp.Or(err, checkPolicy(given.Policy))
}

func (c *composer) chooseHarness(layers []stackLayer) {
	for _, l := range layers {
		names, _ := c.harnessNames(l.Harnesses) // checkStack has seen them
		c.Harnesses = union(c.Harnesses, names)
		c.Harness = cmp.Or(strings.ToLower(l.Harness), c.Harness)
	}
	c.Harness = cmp.Or(c.Harness, cmp.Or(c.Harnesses...), "claude")
}

// addStack joins the recipes and policies of the whole chain. For every other key, a stack overrides the one
// that it extends.
func (c *composer) addStack(entry Entry) error {
	layers, err := c.readLayers(entry)
	if err != nil {
		return err
	}
	c.chooseHarness(layers)
	var identity stackLayer
	var state *stackState
	var forwardGit *bool
	var settings stackLayer
	for _, l := range layers {
		if err := c.addLayer(l); err != nil {
			return err
		}
		if l.Instructions != "" {
			identity = l
		}
		if l.Settings != nil {
			settings = l
		}
		state, forwardGit = cmp.Or(l.State, state), cmp.Or(l.ForwardGit, forwardGit)
	}
	c.addState(*cmp.Or(state, &stackState{}))
	if forwardGit != nil && *forwardGit {
		c.forwardGit()
	}
	for _, key := range slices.Sorted(maps.Keys(settings.Settings)) {
		c.Extras.Settings[key] = json.RawMessage(settings.Settings[key])
		c.require(settings.entry.String(), fmt.Sprintf("claude's setting %q", key), string(settings.Settings[key]))
	}
	if c.permissions != "" && c.permissions != "prompt" && !c.permissions.bypasses() {
		c.Defaults = append(c.Defaults, Defaults{Harness: "claude", Args: []string{"--permission-mode", string(c.permissions)}})
	}
	if identity.Instructions == "" {
		c.instructions = func(string, *Persona) (path, text string, err error) { return "", "", nil }
		return nil
	}
	return identity.doc.Place(c.addIdentity(identity), "instructions")
}

// forwardGit asks for both ways of logging in to a git server. The launch uses those that the user has.
func (c *composer) forwardGit() {
	for _, grant := range []policy.Grant{policy.GrantGitHub, policy.GrantSSHAgent} {
		if !slices.Contains(c.Policy.Grants, grant) {
			c.Policy.Grants, c.GitLogins = append(c.Policy.Grants, grant), append(c.GitLogins, grant)
		}
	}
}

func (c *composer) addLayer(l stackLayer) error {
	if l.entry.Kind == KindPersona {
		if _, err := c.addSettingsOrBuiltIn(l.entry, nil); !errors.Is(err, errNoSettings) {
			return err
		}
		return nil
	}
	for index, name := range l.Recipes {
		if err := c.addRecipe(name); err != nil {
			return l.doc.Place(err, "recipes", strconv.Itoa(index))
		}
	}
	c.wanted.add(l.Services, nil)
	c.permissions = cmp.Or(l.Permissions, c.permissions)
	c.projectInstructions = cmp.Or(l.ProjectInstructions, c.projectInstructions)
	c.systemPrompt = cmp.Or(l.SystemPrompt, c.systemPrompt)
	if skipped := present(map[string]document.Unread{
		"hatago": l.Hatago, "hub_transport": l.HubTransport,
		"isolated_auth": l.IsolatedAuth, "ssh_keys": l.SSHKeys, "forward_aws_sso": l.ForwardAWS,
	}); skipped != "" {
		c.warnf("%s needs a container for its %s, which ack-run leaves out", l.entry, skipped)
	}
	if err := c.addHabitsOf(l.entry); err != nil {
		return err
	}
	return c.addRestrictions(l.doc, l.Restrictions)
}

func (c *composer) addState(state stackState) {
	if c.PrivateState = state.SessionState == "volume"; c.PrivateState {
		c.warnf("%s has session_state: volume, so its conversations are kept apart from your own history", c.Entry)
	}
	if state.Persist != nil && !*state.Persist {
		c.warnf("%s has persist: false, which has no effect: conversations are always kept", c.Entry)
	}
}

// addIdentity reads the stack's "instructions". One line that ends in .md names a file beside stack.yaml;
// anything else is the text itself.
func (c *composer) addIdentity(l stackLayer) (err error) {
	path := strings.TrimSpace(l.Instructions)
	file := source.File{Path: l.doc.File(), Data: []byte(l.Instructions)}
	if _, isMarkdown := cutMarkdown(path); isMarkdown && !strings.Contains(path, "\n") {
		if err := checkLocal(l.entry, path); err != nil {
			return err
		}
		if file, err = c.reader.Read(l.entry.Root, l.entry.file(path)); errors.Is(err, fs.ErrNotExist) {
			return fmt.Errorf("there is no %q in %s%s", path, l.entry.Path(), policy.DidYouMean(path, l.entry.Folder.Names))
		} else if err != nil {
			return err
		}
	}
	c.instructions = func(instructionFile string, p *Persona) (path, text string, err error) {
		text, err = c.expand(l.entry.Root, file, instructionFile, p)
		return file.Path, text, err
	}
	return nil
}
