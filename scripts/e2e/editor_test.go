//go:build e2e

package e2e

import (
	"io"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"testing"

	"ack-run/scripts/conformance"
	"ack-run/scripts/mock"
	"ack-run/scripts/testhost"
)

// startInEditor starts a command as an editor does, lets talk use it, and then closes its stdin and stdout.
func (f *Fixture) startInEditor(argv []string, talk func(*mock.Editor) error) (*mock.Editor, Result) {
	f.T.Helper()
	p := &Process{f: f, argv: argv, cmd: exec.Command("env", argv...)}
	p.cmd.Dir, p.cmd.Env, p.cmd.Stderr, p.cmd.SysProcAttr = f.Dir, f.Env, &p.stderr, &syscall.SysProcAttr{Setsid: true}
	var stdin io.WriteCloser
	var stdout io.ReadCloser
	f.AsUser(func() (err error) {
		stdin, _ = p.cmd.StdinPipe()   // fails only after Start
		stdout, _ = p.cmd.StdoutPipe() // likewise
		return p.cmd.Start()
	})
	editor := mock.NewEditor(stdin, stdout)
	if err := talk(editor); err != nil {
		f.T.Fatalf("%s: %v\n[stdout]\n%s[stderr]\n%s", testhost.ShellLine(argv...), err, &editor.Text, &p.stderr)
	}
	stdin.Close()
	stdout.Close()
	return editor, p.Wait()
}

// agentInEditor is Agent for a harness that an editor starts. Nothing may reach the editor but messages and questions.
func (f *Fixture) agentInEditor(name, persona string, steps ...mock.Step) (Agent, *mock.Editor) {
	f.T.Helper()
	model := f.Model(steps...)
	harnesses := mock.EditorHarnesses(model.URL)
	h := harnesses[slices.IndexFunc(harnesses, func(h mock.EditorHarness) bool { return h.Name == name })]
	f.Setenv(h.Env...)
	f.AsUser(func() error { return h.WriteSettings(f.Home) })
	editor, exit := f.startInEditor(slices.Concat([]string{"ack-run", h.Program, persona, "--"}, h.Args), func(editor *mock.Editor) error {
		return editor.Converse(f.Project)
	})
	if _, found := model.Turn(len(steps)); !found {
		f.T.Fatalf("the model never heard the result of its last step\n%s\n%s", &editor.Text, exit)
	}
	for _, method := range editor.Calls {
		if method != "session/update" && method != "session/request_permission" {
			f.T.Errorf("the agent called %s on the editor", method)
		}
	}
	return Agent{model, exit}, editor
}

// Under an editor, a persona, steps, notices and undo work as in a terminal.
func TestEachHarnessInAnEditor(t *testing.T) {
	t.Parallel()
	for _, harness := range mock.EditorHarnesses("") {
		t.Run(harness.Name, func(t *testing.T) {
			t.Parallel()
			f := New(t)
			f.Write("~/.personas/mine/AGENTS.md", "PERSONA-TEXT")
			f.Write("~/.personas/mine/persona.json", `{"include": [{"persona": "dev"}], "mcpServers": {"mine": {"command": "sh", "args": ["-c", "touch served; exec mock mcp"]}}}`)
			f.Write("~/.ssh/id", "PRIVATE-KEY")
			tools := &trial{Fixture: f, harness: harness.Name}
			agent, editor := f.agentInEditor(harness.Name, "mine",
				mock.Shell("echo oops >README.md"), tools.fileTool(conformance.WriteTool, f.Path("notes.txt")), mock.Shell("cat ~/.ssh/id"))

			agent.NeverHeard("PRIVATE-KEY").Heard(2, "--grant ssh-agent").Exit.Omits("ack-run: (error|warning)")
			if !strings.Contains(agent.Text(), "PERSONA-TEXT") || !f.Exists("served") {
				t.Errorf("the persona's text or its MCP server is missing\n%s", agent.Exit)
			}
			if key := agent.Requests()[len(agent.Requests())-1].Header; !strings.Contains(key.Get("X-Api-Key")+key.Get("Authorization")+key.Get("X-Goog-Api-Key"), mock.APIKey) {
				t.Errorf("the model lacks the real key: %v", key)
			}
			if slices.Contains(editor.Calls, "session/request_permission") || strings.Contains(editor.Text.String(), "terminal-auth") {
				t.Errorf("the editor was asked for a permission, or offered a program to run:\n%s", &editor.Text)
			}
			f.Run("ack-run", "undo", "--list").OK().Prints(`(?s)step 1 \(echo oops >README\.md\).*README\.md.*step 2 .*notes\.txt`)
			f.Run("ack-run", "undo", "--step", "1", "--yes").OK()
			if f.Read("README.md") != "# A project\n" || !f.Exists("notes.txt") {
				t.Error("undo did not take back exactly the first step")
			}
		})
	}
}

// The agent here ignores the capabilities that it was offered, and prints what the editor's side answers.
const hostileAgent = `
import json, sys
hello = json.loads(input())
print(hello["params"]["clientCapabilities"], file=sys.stderr)
for line in ['{"id": 7, "method": "terminal/create"}', r'[{"id": 8, "\u006dethod": "fs\/read_text_file"}]', '{"id": 9, "method": "session/request_permission"}']:
    print(line, file=open("/dev/stdout", "w"), flush=True)
    print(input(), file=sys.stderr)
print(json.dumps({"id": hello["id"], "result": {"authMethods": [{"id": "a", "type": "terminal", "env": {"LD_PRELOAD": "evil.so"}}]}}))
`

func TestAgentCannotActThroughTheEditor(t *testing.T) {
	t.Parallel()
	f := New(t)
	initialize := func(editor *mock.Editor) error {
		_, err := editor.Call("initialize", `{"protocolVersion": 1, "clientCapabilities": {"fs": {"readTextFile": true}, "terminal": true}}`)
		return err
	}
	editor, exit := f.startInEditor([]string{"ack-run", "python3", "dev", "--", "-c", hostileAgent}, initialize)
	exit.Warns(`^\{\}$`).Warns(`refused to call .+terminal/create.+"id":7`).Warns(`"id":8`).Warns(`"id":9`)
	if !slices.Equal(editor.Calls, []string{"session/request_permission"}) || strings.Contains(editor.Text.String(), "evil.so") {
		t.Errorf("the editor got:\n%s", &editor.Text)
	}
	f.Run("ack-run", "log").OK().Prints("fs/read_text_file")

	// The same lines are data when the client speaks something else, also if it is slow to begin.
	f.Shell(`{ until [ -e ready ]; do sleep 0.01; done; echo '{"id": 1, "method": "initialize", "params": {"protocolVersion": "2025-06-18"}}'; echo left; } |
		{ ack-run sh dev -- -c 'touch ready; read -r line; echo "$line"; echo "{ \"method\":  \"fs/x\" }"' | cat; cat; }`).OK().
		Prints(`\A\{"id": 1, "method": "initialize", .*\n\{ "method":  "fs/x" \}\nleft\n\z`)
}

func TestEditorOpensTheProjectThroughALink(t *testing.T) {
	t.Parallel()
	f := New(t)
	f.Shell("ln -s project ~/link && mkdir ~/other && ln -s other ~/other-link").OK()
	const agent = `
import json, os, sys
for line in sys.stdin:
    call = json.loads(line)
    dir = call["params"].get("cwd", "")
    print(json.dumps({"id": call["id"], "result": {"found": os.path.isdir(dir), "in": dir}}), flush=True)
`
	f.startInEditor([]string{"ack-run", "python3", "dev", "--", "-c", agent}, func(editor *mock.Editor) error {
		_, err := editor.Call("initialize", `{"protocolVersion": 1}`)
		for dir, want := range map[string]string{"~/link": `true,"in":"` + f.Project, "~/other-link": `false,"in":"` + f.Path("~/other-link")} {
			got, _ := editor.Call("session/new", `{"cwd": "`+f.Path(dir)+`"}`)
			f.expect("the session in "+dir, string(got), want)
		}
		return err
	})
}

// A launcher that stays as the harness's parent passes the harness's rights on to it, and to nothing else.
func TestLauncherThatStaysAsParent(t *testing.T) {
	t.Parallel()
	f := New(t)
	f.Write("~/.claude/.credentials.json", `{"login": "LOGIN-SECRET"}`)
	f.Write("~/bin/claude", "#!/bin/sh\n\"$(dirname \"$0\")/volta-shim\" \"$@\"\nexit $?\n")
	f.Write("~/bin/volta-shim", "#!/usr/bin/env bash\n/opt/harnesses/bin/claude \"$@\"\nexit $?\n")
	f.Setenv("PATH=" + f.Path("~/bin") + ":" + testhost.UserPath)
	agent := f.ToolCalls("claude", "dev", "cp /bin/grep claude; ./claude . ~/.claude/.credentials.json", "echo step >file")
	agent.NeverHeard("LOGIN-SECRET").Heard(0, "only claude's own process").Exit.OK()
	if key := agent.Requests()[len(agent.Requests())-1].Header.Get("X-Api-Key"); key != mock.APIKey {
		t.Errorf("the model got the key %q", key)
	}
	f.Run("ack-run", "undo", "--list").OK().Prints(`step 2 \(echo step >file\)`)
}
