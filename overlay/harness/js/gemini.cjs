// Loaded before gemini, to keep some of the project's files from it. gemini looks for instructions by
// asking whether they are readable, and for settings by asking whether they exist, so those
// questions get a no. The files are still there for git and for the model's commands.
const fs = require("node:fs");
const { instructions, settings, nodeOptions, gitSettings } = require("./gemini.json");

if (nodeOptions) process.env.NODE_OPTIONS = nodeOptions;
else delete process.env.NODE_OPTIONS;
process.env.GIT_CONFIG_GLOBAL = gitSettings;

const { access } = fs.promises;
fs.promises.access = async (path, mode) => {
	if (mode === fs.constants.R_OK && instructions?.includes(path)) {
		throw Object.assign(new Error(`ENOENT: no such file or directory, access '${path}'`), { code: "ENOENT" });
	}
	return access(path, mode);
};

const { existsSync } = fs;
fs.existsSync = (path) => !settings?.includes(path) && existsSync(path);

require("node:module").syncBuiltinESMExports();
