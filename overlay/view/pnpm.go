package view

import (
	"cmp"
	"maps"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// configurePnpm names the store that pnpm uses outside. Left to itself, pnpm looks for a folder into which it
// can hard-link from the project. In a run those are different mounts, so it would make a store in the
// project, and reject a node_modules that was installed from another. Told where the store is, it copies.
//
// The setting goes in pnpm's global files, so that a project's own still wins: rc up to version 10,
// config.yaml from 11.
func (b *builder) configurePnpm(npmrc settingsFile) {
	dir, inside := b.settingsPaths(".config/pnpm")
	home := cmp.Or(b.env["PNPM_HOME"], BaseDir(b.env, "XDG_DATA_HOME", ".local/share")+"/pnpm")
	if !b.usesPnpm(dir, home) {
		if _, err := b.lookPath("npx"); err == nil && b.env[pnpmStoreVariable] == "" {
			b.env[pnpmStoreVariable] = home + "/store" // for the latest pnpm, should the run fetch it
		}
		return
	}
	store := b.defaultPnpmStore(home)
	latestStore := store
	if store == b.places.Workspace+"/.pnpm-store" {
		latestStore = b.places.Workspace + "/node_modules/.pnpm-store"
	}
	b.showMovedFolder(toolFolder{caches: "."}, store)

	rc, config := b.readSettings(dir+"/rc", npmrcFormat), b.readSettings(dir+"/config.yaml", yamlFormat)
	maps.Copy(rc.values, npmrc.values)
	rc.values["store-dir"] = cmp.Or(rc.text("store-dir"), store)
	config.values["storeDir"] = cmp.Or(config.text("storeDir"), latestStore)
	registries := b.readSettings(dir+"/auth.ini", npmrcFormat)
	b.copySettings(inside+"/rc", rc)
	b.copySettings(inside+"/config.yaml", config)
	b.copySettings(inside+"/auth.ini", registries)
}

// pnpmStoreVariable overrides even a project's setting, and pnpm reads it from version 11.
const pnpmStoreVariable = "pnpm_config_store_dir"

func (b *builder) usesPnpm(configDir, home string) bool {
	_, missing := b.lookPath("pnpm")
	return missing == nil || b.exists(home) || b.exists(configDir) ||
		b.exists(b.places.Workspace+"/pnpm-lock.yaml") || b.exists(b.places.Workspace+"/pnpm-workspace.yaml")
}

// defaultPnpmStore follows pnpm's own rule: the store in its home if the project is on the same file system,
// and else one in the topmost folder above the project that is on the project's and can be written.
func (b *builder) defaultPnpmStore(home string) string {
	project := volumeOf(b.places.Workspace)
	existing := b.resolveMissing(filepath.Join("/", home))
	for !b.exists(existing) {
		existing = filepath.Dir(existing)
	}
	if volumeOf(existing) == project {
		return home + "/store"
	}
	top := b.places.Workspace
	for dir := filepath.Dir(top); dir != "/" && volumeOf(dir) == project; dir = filepath.Dir(dir) {
		if unix.Access(dir, unix.W_OK) == nil {
			top = dir
		}
	}
	return top + "/.pnpm-store"
}

// volume is the extent within which hard links can be made. Each btrfs subvolume has a device of its own.
type volume struct {
	mount        uint64
	major, minor uint32
}

func volumeOf(path string) volume {
	var stat unix.Statx_t
	_ = unix.Statx(unix.AT_FDCWD, path, 0, unix.STATX_MNT_ID, &stat) // the zero volume is no other's
	return volume{stat.Mnt_id, stat.Dev_major, stat.Dev_minor}
}
