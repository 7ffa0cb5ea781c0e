// Package policy says what may happen in a run. It is pure: it opens no file and makes no system call.
//
// A Policy is what one file or command line allows and denies, and Layers holds root's, the persona's and the
// flags'. A Plan is the complete description of a run, which package overlay builds. The supervisor makes a
// Judge from the Plan, and asks it about each file access and exec; the answer is nil or a Refusal, which
// explains itself. What happens is reported as Events.
package policy

import "ack-run/policy/protect"

// Plan is everything that a run needs, as plain data. It is made with the caller's rights, and
// nothing in it is opened with root's.
type Plan struct {
	Harness string  `json:"harness"`
	Persona string  `json:"persona"`
	Command Command `json:"command"`
	Places  Places  `json:"places"`

	// Adapted is set for a harness with an adapter. Its hooks mark the steps and carry notices to
	// the model. Any other executable is its own tool, and has no rights beyond its children's.
	Adapted bool `json:"adapted"`
	// Hookless is set if that harness runs no hooks of ours, so that the supervisor does their work.
	Hookless bool `json:"hookless,omitempty"`
	// ProjectFiles are those that this harness runs from a project. Changes to them are held.
	ProjectFiles protect.ProjectFiles `json:"projectFiles,omitzero"`

	Mounts []Mount `json:"mounts"`
	Files  []File  `json:"files"`

	// Settings are written to the private home. FormerSettings are the paths of those that the host does not
	// have: an earlier launch's copy is removed from there.
	Settings       []SettingsCopy `json:"settings,omitempty"`
	FormerSettings []string       `json:"-"`

	// ResetCaches drops what the project's earlier runs changed in the mounts of kind MountCache.
	ResetCaches bool `json:"resetCaches,omitempty"`

	Layers Layers `json:"layers"`
	Strict bool   `json:"strict"`
	FailOn FailOn `json:"failOn,omitempty"`

	// Saved are the user's saved allowances that Layers.Flags includes.
	Saved []Allowance `json:"saved,omitempty"`
	// MenuKey names the key that opens the menu. The supervisor sets it if the run has one.
	MenuKey string `json:"-"`

	// Journal lists the events that go to the systemd journal, if root's policy says which.
	Journal []EventType `json:"journal,omitempty"`

	// Proxy holds proxy variables from the harness's settings, which win over the caller's own. They may have a password.
	Proxy Env `json:"-"`

	// ModelHosts are network entries that the harness's own process reaches, unless root denies them.
	ModelHosts []string `json:"modelHosts"`

	// HarnessKeys maps a variable of the caller's to the network entries that its value is for. The run
	// sees a Placeholder, and only requests of the harness's own process get the value.
	HarnessKeys map[string][]string `json:"harnessKeys,omitempty"`

	// Servers are the stdio MCP servers that have rights of their own.
	Servers []Server `json:"servers,omitempty"`

	// Services start in the container engine.
	Services []Service `json:"services,omitempty"`

	Granted Granted `json:"granted,omitzero"`

	Launch  Launch       `json:"launch,omitzero"`
	Tools   HarnessTools `json:"tools,omitzero"`
	State   HarnessState `json:"state,omitzero"`
	Helpers []Helper     `json:"helpers,omitzero"`

	// HarnessEnv names the variables that the harness needs although they look secret. A name may hold "*".
	HarnessEnv []string     `json:"harnessEnv,omitempty"`
	Habits     HabitSources `json:"habits,omitzero"`

	// GitConfig is added to the run's system-wide git configuration.
	GitConfig []GitSetting `json:"gitConfig,omitempty"`

	// Warnings are shown to the person at launch.
	Warnings []string `json:"warnings,omitempty"`
}

// HabitSources is what a persona adds to the built-in habits, and takes from them.
type HabitSources struct {
	Files   []HabitFile `json:"files,omitempty"` // with distinct names; one replaces a built-in habit of its name
	Disable []string    `json:"disable,omitempty"`

	// Required are root's habits, which nobody may snooze.
	Required []string `json:"required,omitempty"`
}

// HabitFile is the text of one habit: UTF-8 with no byte order mark, and with Unix line ends.
type HabitFile struct {
	Name string `json:"name"` // the file's, without ".md"
	Path string `json:"path"`
	Data []byte `json:"-"`
}

// GitSetting is one entry of git's configuration, named as "git config" names it.
type GitSetting struct {
	Key   string `json:"key"`
	Value string `json:"value"`
}

// Command is the process that a run starts.
type Command struct {
	Path string   `json:"path"` // absolute
	Args []string `json:"args"` // with argv[0]
	Env  Env      `json:"-"`
	Dir  string   `json:"dir"`

	// ForceTerminal makes stdout a terminal even when the caller has none.
	ForceTerminal bool `json:"forceTerminal,omitempty"`
}

// Places are the folders that a run is built around: absolute, with symlinks resolved, and at the
// same path inside and outside.
type Places struct {
	Home      string   `json:"home"`
	Workspace string   `json:"workspace"`
	GitDirs   []string `json:"gitDirs"` // the workspace's git directory, then its common directory if that differs
	State     string   `json:"state"`   // the caller's logs, journals and trust records; never visible inside

	// Binary is the host's ack-run, which later launches will run as root. No run may change it.
	Binary string `json:"binary,omitempty"`
}
