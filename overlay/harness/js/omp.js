// The omp extension: adds the persona, applies the tool policy, marks steps, and brings notices to the model.
import { allowsServer, ask, labelOf, refusal, run } from "../bridge.js";

// omp replaces its own kinds of URL in a command with a quoted path. Each is therefore quoted by
// itself: inside a longer quotation, the replacement would end that, and what follows would run in omp.
const internalURL = /((?:(?:skill|agent|artifact|plan|memory|rule|attachment):\/|local:)\/[\w./@#%+=-]*)/;
const quote = (text) => text.split(internalURL).map((part) => `'${part.replaceAll("'", `'\\''`)}'`).join("");

// omp names an MCP tool mcp__SERVER_TOOL, in lower case and with "_" for other characters.
function isFromRuledOutServer(tool) {
	const from = (server) => tool.startsWith(`mcp__${server.toLowerCase().replace(/[^a-z_]+/g, "_").replace(/^_+|_+$/g, "")}_`);
	return tool.startsWith("mcp__") && run.allowedServers != null && !run.allowedServers.filter(allowsServer).some(from);
}

export default function (pi) {
	// The setting was for omp's own start, not for the project's use of bun.
	if (run.bunOptions) process.env.BUN_OPTIONS = run.bunOptions;
	else delete process.env.BUN_OPTIONS;

	async function dropDeniedTools() {
		const active = pi.getActiveTools();
		const allowed = active.filter((tool) => !run.deniedTools.includes(tool) && !isFromRuledOutServer(tool));
		if (allowed.length < active.length) await pi.setActiveTools(allowed);
	}

	pi.on("session_start", dropDeniedTools);

	pi.on("before_agent_start", async (event) => {
		await dropDeniedTools();
		if (run.instructions) return { systemPrompt: [...event.systemPrompt, run.instructions] };
	});

	pi.on("tool_call", async ({ toolName, toolCallId, input }) => {
		const reason = isFromRuledOutServer(toolName) ? "ack-run: the policy denies that MCP server." : refusal(toolName, input);
		if (reason) return { block: true, reason };
		await ask("before", toolCallId, labelOf(toolName, input));
		// omp's own shell runs in its process, unseen and with the harness's rights.
		if (toolName === "bash") return { input: { ...input, command: `/usr/bin/env bash -c ${quote(String(input.command))}` } };
	});

	pi.on("tool_result", async ({ toolCallId, content }) => {
		const text = await ask("after", toolCallId);
		if (text) return { content: [...content, { type: "text", text }] };
	});

	pi.on("session_stop", async () => {
		const reason = await ask("stop");
		if (reason) return { decision: "block", reason };
	});
}
