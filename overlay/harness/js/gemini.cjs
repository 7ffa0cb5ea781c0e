// Loaded before gemini when a persona replaces the project's instructions. gemini looks for them by
// asking whether they are readable, so that one question gets a no. Its file tools and git still see them.
const fs = require("node:fs");
const { hidden, nodeOptions } = require("./gemini.json");

if (nodeOptions) process.env.NODE_OPTIONS = nodeOptions;
else delete process.env.NODE_OPTIONS;

const access = fs.promises.access;
fs.promises.access = async (path, mode) => {
	if (mode === fs.constants.R_OK && hidden?.includes(path)) {
		throw Object.assign(new Error(`ENOENT: no such file or directory, access '${path}'`), { code: "ENOENT" });
	}
	return access(path, mode);
};
require("node:module").syncBuiltinESMExports();
