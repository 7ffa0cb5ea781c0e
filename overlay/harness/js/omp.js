// The omp extension: adds the persona, applies the tool policy, marks steps, and brings notices to the model.
import { allowsServer, ask, isDenied, labelOf, paragraphs, recipeHooks, refusal, run } from "../bridge.js";

// omp replaces its own kinds of URL in a command with a quoted path. Each is therefore quoted by
// itself: inside a longer quotation, the replacement would end that, and what follows would run in omp.
const internalURL = /((?:(?:skill|agent|artifact|plan|memory|rule|attachment):\/|local:)\/[\w./@#%+=-]*)/;
const quote = (text) => text.split(internalURL).map((part) => `'${part.replaceAll("'", `'\\''`)}'`).join("");

// omp names an MCP tool mcp__SERVER_TOOL, in lower case and with "_" for other characters.
function isFromRuledOutServer(tool) {
	const from = (server) => tool.startsWith(`mcp__${server.toLowerCase().replace(/[^a-z0-9]+/g, "_").replace(/^_+|_+$/g, "")}_`);
	return tool.startsWith("mcp__") && run.allowedServers != null && !run.allowedServers.filter(allowsServer).some(from);
}

// omp reads each file that a prompt or a command mentions with @PATH, and no event comes before that. It
// passes over a file that it cannot stat, and only mentions and tools use this call.
const { file } = Bun;
Bun.file = (path, ...options) => {
	const opened = file(path, ...options);
	const { stat } = opened;
	opened.stat = async () => {
		const reason = refusal("", { path });
		if (reason) throw new Error(reason);
		return stat.call(opened);
	};
	return opened;
};

export default function (pi) {
	// The setting was for omp's own start, not for the project's use of bun.
	if (run.bunOptions) process.env.BUN_OPTIONS = run.bunOptions;
	else delete process.env.BUN_OPTIONS;

	async function dropDeniedTools() {
		const active = pi.getActiveTools();
		const allowed = active.filter((tool) => !isDenied(tool) && !isFromRuledOutServer(tool));
		if (allowed.length < active.length) await pi.setActiveTools(allowed);
	}

	pi.on("session_start", dropDeniedTools);

	const hooks = (event, session, message) => recipeHooks(event, { session_id: session?.sessionManager?.getSessionId(), ...message });
	let started;
	let stopWasBlocked = false;

	pi.on("before_agent_start", async (event, session) => {
		await dropDeniedTools();
		started ??= await hooks("SessionStart", session, { source: "startup" });
		const text = paragraphs(run.instructions, started.context);
		if (text) return { systemPrompt: [...event.systemPrompt, text] };
	});

	const calls = new Map(); // by tool call, until its result

	pi.on("tool_call", async ({ toolName, toolCallId, input: asked }, session) => {
		const hooked = await hooks("PreToolUse", session, { tool_name: toolName, tool_input: asked });
		const input = { ...asked, ...hooked.input };
		const reason = hooked.reason ?? (isFromRuledOutServer(toolName) ? "ack-run: the policy denies that MCP server." : refusal(toolName, input));
		if (reason) return { block: true, reason };
		calls.set(toolCallId, { input, context: hooked.context });
		await ask("before", toolCallId, labelOf(toolName, input));
		// omp's own shell runs in its process, unseen and with the harness's rights.
		if (toolName === "bash") return { input: { ...input, command: `/usr/bin/env bash -c ${quote(String(input.command))}` } };
		if (hooked.input) return { input };
	});

	pi.on("tool_result", async ({ toolName, toolCallId, content }, session) => {
		const before = calls.get(toolCallId);
		calls.delete(toolCallId);
		const hooked = await hooks("PostToolUse", session, { tool_name: toolName, tool_input: before?.input ?? {}, tool_response: content });
		const text = paragraphs(before?.context, hooked.context, await ask("after", toolCallId));
		if (text) return { content: [...content, { type: "text", text }] };
	});

	pi.on("session_stop", async (_, session) => {
		const hooked = await hooks("Stop", session, { stop_hook_active: stopWasBlocked });
		stopWasBlocked = Boolean(hooked.reason);
		const reason = paragraphs(hooked.reason, await ask("stop"));
		if (reason) return { decision: "block", reason };
	});
}
