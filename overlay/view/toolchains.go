package view

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"ack-run/policy"
)

// toolFolder is a folder in which a tool keeps programs or downloads.
type toolFolder struct {
	variable string // moves the folder
	home     string // where it lies otherwise, below the home
	programs string // the parts that hold programs, separated by spaces; "." is the whole folder
	caches   string // the parts that the tool can fetch or build again
}

const npmCaches = "_cacache _npx"

// toolFolders lists only sub-folders of a tool's folder if the whole would expose a credential or a history.
var toolFolders = []toolFolder{
	{"XDG_CACHE_HOME", ".cache", "ms-playwright puppeteer Cypress node/corepack pypoetry/virtualenvs pre-commit prek",
		"go-build ccache pip uv yarn pnpm node-gyp deno pypoetry/cache pypoetry/artifacts composer coursier zig huggingface/hub .bun/install/cache"},
	{"XDG_DATA_HOME", ".local/share", "uv/python uv/tools pipx pnpm mise fnm gem/ruby virtualenvs pypoetry/venv pypoetry/python pdm/python pdm/venvs hatch aquaproj-aqua", "direnv/allow yarn/berry"},
	{"XDG_STATE_HOME", ".local/state", "", "mise/trusted-configs mise/ignored-configs"},
	{"", ".local", "bin lib pipx", ""},

	{"NVM_DIR", ".nvm", ".", ""},
	{"FNM_DIR", ".fnm", ".", ""},
	{"VOLTA_HOME", ".volta", ".", ""},
	{"NODENV_ROOT", ".nodenv", ".", ""},
	{"npm_config_cache", ".npm", "", npmCaches},
	{"PNPM_HOME", "", ".", ""},
	{"npm_config_store_dir", "", "", "."},
	{pnpmStoreVariable, "", "", "."},
	{"COREPACK_HOME", "", "", "."},
	{"BUN_INSTALL", ".bun", "bin install/global", "install/cache"},
	{"BUN_INSTALL_CACHE_DIR", "", "", "."},
	{"DENO_INSTALL", ".deno", "bin", ""},
	{"", ".yarn", "bin", "berry/cache berry/index berry/metadata"},
	{"YARN_CACHE_FOLDER", "", "", "."},
	{"YARN_GLOBAL_FOLDER", "", "", "."},
	{"", ".config/yarn", "global", ""},

	{"GOPATH", "go", "bin", "pkg"},
	{"GOMODCACHE", "", "", "."},
	{"GOCACHE", "", "", "."},
	{"GOROOT", "", ".", ""},

	{"CARGO_HOME", ".cargo", "bin", "registry git"},
	{"RUSTUP_HOME", ".rustup", ".", ""},

	{"CCACHE_DIR", "", "", ""}, // only room to write: a moved cache also holds the settings, with their logins

	{"PYENV_ROOT", ".pyenv", ".", ""},
	{"VIRTUAL_ENV", "", ".", ""},
	{"CONDA_PREFIX", "", ".", ""},
	{"PIP_CACHE_DIR", "", "", "."},
	{"UV_CACHE_DIR", "", "", "."},
	{"UV_PYTHON_INSTALL_DIR", "", ".", ""},
	{"UV_TOOL_DIR", "", ".", ""},
	{"WORKON_HOME", ".virtualenvs", ".", ""},
	{"POETRY_VIRTUALENVS_PATH", "", ".", ""},
	{"RYE_HOME", ".rye", "py self shims tools", ""},
	{"PIXI_HOME", ".pixi", "bin envs", ""},
	{"PRE_COMMIT_HOME", "", "", "."},
	{"PREK_HOME", "", "", "."},

	{"JAVA_HOME", "", ".", ""},
	{"SDKMAN_DIR", ".sdkman", "candidates", ""},
	{"", ".m2", "wrapper", "repository"},
	{"GRADLE_USER_HOME", ".gradle", "wrapper jdks", "caches/modules-2"},
	{"", ".jdks", ".", ""},
	{"", ".ivy2", "", "cache"},
	{"ANDROID_HOME", "", ".", ""},

	{"RBENV_ROOT", ".rbenv", ".", ""},
	{"", ".rvm", ".", ""},
	{"", ".gem", "ruby", ""},
	{"ASDF_DATA_DIR", ".asdf", ".", ""},
	{"MISE_DATA_DIR", "", ".", ""},
	{"MISE_STATE_DIR", "", "", "trusted-configs ignored-configs"},
	{"PROTO_HOME", ".proto", "bin plugins shims tools", ""},
	{"", ".dotnet", "dotnet host packs sdk sdk-manifests shared templates tools", ""},
	{"", ".nuget", "", "packages"},
	{"PUB_CACHE", ".pub-cache", "bin", "hosted"},
	{"", ".ghcup", ".", ""},
	{"", ".cabal", "bin store", "packages"},
	{"OPAMROOT", ".opam", ".", ""},
	{"ELAN_HOME", ".elan", ".", ""},
}

func (b *builder) showToolchains() {
	for _, folder := range toolFolders {
		if root, _, _ := strings.Cut(b.env[folder.variable], ":"); filepath.IsAbs(root) {
			b.showMovedFolder(folder, root)
		} else if folder.home != "" {
			b.showToolFolder(folder, b.places.Home+"/"+folder.home)
		}
	}
}

// showMovedFolder shows a tool's folder at the place that a variable or a setting names.
func (b *builder) showMovedFolder(folder toolFolder, root string) {
	b.makeRoom(folder, filepath.Clean(root))
	b.showToolFolder(folder, root)
}

func (b *builder) showToolFolder(folder toolFolder, root string) {
	if !b.exists(root) {
		return
	}
	for part := range strings.FieldsSeq(folder.programs) {
		b.showTools(root + "/" + part)
	}
	// An unwritable cache fails a build, while an empty one does not.
	for part := range strings.FieldsSeq(folder.caches) {
		if found, ok := b.find(root + "/" + part); ok && b.canCache(found) {
			b.show(policy.MountCache, root+"/"+part)
		}
	}
}

// makeRoom gives a tool somewhere to write when a variable moves its folder out of the home.
func (b *builder) makeRoom(folder toolFolder, root string) {
	found, exists := b.find(root)
	dir := b.resolveMissing(root)
	whole := folder.programs == "." || folder.caches == "." && exists && b.canCache(found)
	if whole || b.isUntrusted(dir) || policy.Within(dir, b.places.Home) || b.isOffLimits(dir) || isSystemTop(dir) ||
		isProvided(dir) || b.mountAt(dir).Path == dir || b.planted(found) != "" {
		return
	}
	if !exists && b.isShown(dir) {
		delete(b.env, folder.variable) // there is nothing to mount on, so the tool falls back to the home
		return
	}
	b.keepLinks(found)
	b.add(policy.Mount{Kind: policy.MountTemp, Path: dir})
}

// showTools shows a folder of programs. In the home it looks writable; elsewhere it belongs to the system.
func (b *builder) showTools(path string) {
	found, ok := b.find(path)
	if !ok {
		return
	}
	kind := policy.MountReadOnly
	if policy.Within(found.path, b.places.Home) {
		kind = policy.MountCache
	}
	b.show(kind, path)
}

// showPath shows the folders on PATH, and the installation that each belongs to.
func (b *builder) showPath() {
	var linking []string
	for _, dir := range filepath.SplitList(b.env["PATH"]) {
		if onWindows, _ := filepath.Match("/mnt/[a-z]/", dir[:min(len(dir), len("/mnt/c/"))]); onWindows && b.env["WSL_DISTRO_NAME"] != "" {
			continue // WSL adds dozens of these, each slow to reach, and their programs cannot start inside
		}
		found, ok := b.find(dir)
		if !ok {
			continue
		}
		if prefix := b.installation(found.path); prefix != "" {
			b.showTools(prefix)
			b.hideSettingsWithSecrets(prefix)
		} else if policy.Within(found.path, b.places.Home) && !b.isUntrusted(found.path) {
			linking = append(linking, found.path)
		}
		b.showTools(dir)
	}
	for _, dir := range linking {
		b.showLinkedPrograms(dir)
	}
}

// showLinkedPrograms shows what the symlinks in a folder on PATH lead to, as Stow and installers leave them.
func (b *builder) showLinkedPrograms(dir string) {
	const maxMounts = 64
	limit := len(b.plan.Mounts) + maxMounts
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		if entry.Type() != os.ModeSymlink || len(b.plan.Mounts) >= limit {
			continue
		}
		link := dir + "/" + entry.Name()
		if found, ok := b.find(link); ok && found.is(unix.S_IFREG) && found.mode&0o111 != 0 {
			_, needs := b.installFolders(program{found, found.path})
			if folder := filepath.Dir(found.path); needs == found.path && filepath.Base(folder) == "bin" {
				needs = folder // one mount for all its neighbours
			}
			if !b.isShown(found.path) {
				b.show(policy.MountReadOnly, needs)
			}
			b.show(policy.MountReadOnly, link)
		}
	}
}

// installationMarks tell a toolchain's prefix from a project that happens to have a bin folder.
var installationMarks = []string{
	"lib/node_modules", "pyvenv.cfg", "conda-meta", "pkg/tool", "lib/modules", "lib/rustlib", "lib/pkgconfig",
	"lib/ruby", "lib/perl5", "lib/gcc", "lib/clang", "libexec", "bin/cache/dart-sdk", "bin/m2.conf", "init.d/readme.txt",
}

// installation returns the prefix whose programs lie in bin, or "".
func (b *builder) installation(bin string) string {
	prefix := filepath.Dir(bin)
	if name := filepath.Base(bin); name != "bin" && name != "condabin" || isSystemTop(prefix) || b.isUntrusted(bin) {
		return ""
	}
	if !b.isOffLimits(prefix) && slices.ContainsFunc(installationMarks, func(mark string) bool { return b.exists(prefix + "/" + mark) }) {
		return prefix
	}
	return ""
}
