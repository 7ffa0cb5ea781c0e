// The pi extension: applies the tool policy, keeps pi's file tools from its login, and runs the hooks of recipes.
import { isDenied, paragraphs, recipeHooks, refusal } from "./bridge.js";

export default function (pi) {
	const hooks = (event, session, message) => recipeHooks(event, { session_id: session.sessionManager.getSessionId(), ...message });
	const note = (content) => ({ customType: "ack-run", content, display: false });
	let forNextPrompt;

	pi.on("session_start", async ({ reason }, session) => {
		pi.setActiveTools(pi.getActiveTools().filter((tool) => !isDenied(tool)));
		if (reason === "reload") return;
		const source = { new: "clear", fork: "resume" }[reason] ?? reason;
		forNextPrompt = (await hooks("SessionStart", session, { source })).context;
	});

	pi.on("session_shutdown", async ({ reason }, session) => {
		if (reason !== "reload") await hooks("SessionEnd", session, { reason: reason === "new" ? "clear" : "other" });
	});

	pi.on("input", async ({ text }, session) => {
		const { reason, context } = await hooks("UserPromptSubmit", session, { prompt: text });
		if (!reason) {
			forNextPrompt = paragraphs(forNextPrompt, context);
			return { action: "continue" };
		}
		if (session.hasUI) session.ui.notify(reason, "warning");
		else console.error(reason);
		return { action: "handled" };
	});

	pi.on("before_agent_start", () => {
		const text = forNextPrompt;
		forNextPrompt = undefined;
		if (text) return { message: note(text) };
	});

	const contexts = new Map(); // by tool call, until its result

	pi.on("tool_call", async ({ toolName, toolCallId, input }, session) => {
		const hooked = await hooks("PreToolUse", session, { tool_name: toolName, tool_input: input });
		Object.assign(input, hooked.input); // which is how an extension changes a call
		const reason = hooked.reason ?? refusal(toolName, input);
		if (reason) return { block: true, reason };
		contexts.set(toolCallId, hooked.context);
	});

	pi.on("tool_result", async ({ toolName, toolCallId, input, content, isError }, session) => {
		const event = isError ? "PostToolUseFailure" : "PostToolUse";
		const hooked = await hooks(event, session, { tool_name: toolName, tool_input: input, tool_response: content });
		const text = paragraphs(contexts.get(toolCallId), hooked.context);
		contexts.delete(toolCallId);
		if (text) return { content: [...content, { type: "text", text }] };
	});

	let stopWasBlocked = false;

	pi.on("agent_before_settle", async ({ entries }, session) => {
		const { reason } = await hooks("Stop", session, { stop_hook_active: stopWasBlocked });
		stopWasBlocked = Boolean(reason);
		if (reason) return { entries: [...entries, { type: "custom_message", ...note(reason) }], continue: true };
	});
}
