// What the scripts for opencode, omp, gemini and pi share. They run in the harness's own process,
// so they talk to the supervisor directly.
import { execFile } from "node:child_process";
import { closeSync, openSync, readFileSync, readlinkSync, realpathSync } from "node:fs";
import { connect } from "node:net";
import { homedir } from "node:os";
import { resolve } from "node:path";

export const run = JSON.parse(readFileSync(new URL("bridge.json", import.meta.url), "utf8"));

const patience = 9000; // milliseconds; a habit's check may take 8000
const longestLabel = 4096;

// ask reports a moment of a tool call, and resolves to what the model should be told. It never fails.
export function ask(moment, call = "", label = "") {
	return new Promise((done) => {
		let reply = "";
		const socket = connect(run.socket);
		const timer = setTimeout(() => socket.destroy(), patience);
		socket.setEncoding("utf8");
		socket.on("data", (chunk) => (reply += chunk));
		socket.on("error", () => {});
		socket.on("close", () => {
			clearTimeout(timer);
			done(reply);
		});
		socket.write(JSON.stringify({ moment, call, label: label.slice(0, longestLabel) }) + "\n");
	});
}

// recipeHooks runs the hooks that recipes have for an event. It resolves to the reason if they block it, to
// their text for the model, and to the arguments that they change.
export async function recipeHooks(event, message) {
	const line = run.recipeHooks?.[event];
	if (!line) return {};
	const answer = await new Promise((done) => {
		const hook = execFile("/bin/sh", ["-c", line], { maxBuffer: 32 << 20 }, (error, stdout) => done(error ? {} : JSON.parse(stdout)));
		hook.stdin.on("error", () => {}).end(JSON.stringify({ cwd: process.cwd(), ...message }));
	});
	const { additionalContext, tool_input } = answer.hookSpecificOutput ?? {};
	return { reason: answer.reason, context: additionalContext, input: tool_input };
}

export const paragraphs = (...texts) => texts.filter(Boolean).join("\n\n");

export function labelOf(tool, input) {
	return tool === "bash" ? String(input?.command ?? "") : `${tool} ${input?.filePath ?? input?.path ?? ""}`.trim();
}

export function allowsServer(name) {
	return !run.deniedServers.includes(name) && (run.allowedServers?.includes(name) ?? true);
}

// omp and pi change the case and the punctuation in an MCP tool's name, and omp drops the server's name from the tool's own.
const plainName = (tool) => tool.toLowerCase().replace(/[^a-z0-9]+/g, "_").replace(/^mcp_(.+?_)\1/, "mcp_$1");

export function isDenied(tool) {
	return run.deniedTools.some((name) => name === tool || (name.startsWith("mcp__") && plainName(name) === plainName(tool)));
}

// refusal says why a tool call may not go ahead, if it may not. The kernel cannot tell a file tool
// from the harness's own use of its login.
export function refusal(tool, input) {
	if (isDenied(tool)) return `ack-run: the policy denies the tool ${tool}.`;
	const patched = String(input?.patchText ?? "").matchAll(/^\*\*\* [\w ]+: (.+)$/gm);
	const paths = [input?.filePath, input?.path, input?.paths, Array.from(patched, (match) => match[1])].flat();
	if (paths.some((path) => typeof path === "string" && isPrivate(path))) {
		return "ack-run: that file is part of the harness's login or settings, which tools may not use.";
	}
}

// readUnlessPrivate returns a file's text, or "". It judges the open file, so a link that changes meanwhile does not get past.
export function readUnlessPrivate(path) {
	let fd;
	try {
		fd = openSync(path);
		return isPrivate(readlinkSync(`/proc/self/fd/${fd}`).replace(/ \(deleted\)$/, "")) ? "" : readFileSync(fd, "utf8");
	} catch {
		return "";
	} finally {
		if (fd !== undefined) closeSync(fd);
	}
}

// omp lets a selector follow a path, after a colon.
function isPrivate(path) {
	return [path, path.split(":")[0]].some((name) => {
		const real = realPath(resolve(name.replace(/^~(?=\/)/, homedir())));
		return run.private.some((entry) => real === entry || real.startsWith(entry + "/"));
	});
}

function realPath(path) {
	try {
		return realpathSync(path);
	} catch {
		const parent = resolve(path, "..");
		return parent === path ? path : resolve(realPath(parent), path.slice(path.lastIndexOf("/") + 1));
	}
}
