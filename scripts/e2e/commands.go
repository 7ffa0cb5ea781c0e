//go:build e2e

package e2e

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"ack-run/scripts/mock"
	"ack-run/scripts/testhost"
)

// ScriptCommands are added to testscript's own. A test file may add more in its init function.
// In each PROGRAM, a first word "root" runs the rest as plain root.
var ScriptCommands = map[string]ScriptCommand{
	"root":   {"PROGRAM...", 1, func(s *Script, args []string) { s.finish(s.start(append([]string{"root"}, args...)), "0") }},
	"status": {"N PROGRAM...", 2, func(s *Script, args []string) { s.finish(s.start(args[1:]), args[0]) }},
	"set":    {"VARIABLE (to the last command's stdout)", 1, func(s *Script, args []string) { s.Setenv(args[0], strings.TrimSpace(s.ReadFile("stdout"))) }},
	"expand": {"FILE... (replaces ${VARIABLE} in each)", 1, (*Script).expand},

	"start":        {"JOB PROGRAM...", 2, (*Script).startJob},
	"await-output": {"JOB PATTERN", 2, func(s *Script, args []string) { s.job(args[0]).AwaitOutput(args[1]) }},
	"signal":       {"JOB TERM|KILL|...", 2, func(s *Script, args []string) { s.job(args[0]).Signal(unix.SignalNum("SIG" + args[1])) }},
	"finish":       {"JOB STATUS", 2, func(s *Script, args []string) { s.finish(s.job(args[0]), args[1]) }},
	"await":        {"FILE [PATTERN]", 1, func(s *Script, args []string) { s.F.AwaitFile(args[0], strings.Join(args[1:], "")) }},

	"terminal":     {"", 0, func(s *Script, _ []string) { s.SyncEnv(); s.F.Terminal() }},
	"type":         {"LINE", 1, func(s *Script, args []string) { Terminal{s.F}.Type(strings.Join(args, " ")) }},
	"press":        {"KEY...", 1, func(s *Script, args []string) { Terminal{s.F}.Press(args...) }},
	"await-screen": {"PATTERN", 1, (*Script).awaitScreen},
	"await-prompt": {"", 0, func(s *Script, _ []string) { s.awaitScreen([]string{promptPattern}) }},

	"serve":     {"public|public6|private|private6|local VARIABLE", 2, (*Script).serve},
	"model":     {"[SCRIPT-FILE]", 0, (*Script).startModel},
	"harness":   {"NAME", 1, func(s *Script, args []string) { s.harness(args[0]) }},
	"headless":  {"NAME [LAUNCHER...]", 1, func(s *Script, args []string) { s.finish(s.start(s.harness(args[0]).Command(args[1:]...)), "0") }},
	"model-saw": {"text|tools|headers|STEP-INDEX", 1, (*Script).modelSaw},
}

// SyncEnv gives the fixture the script's environment, and takes the input that a stdin line left
// pending. testscript shows both only to the programs that it runs.
func (s *Script) SyncEnv() (stdin string) {
	dir := s.F.T.TempDir()
	s.Check(s.Exec("/bin/sh", "-c", `/usr/bin/env -0 >"$0/env" && /bin/cat >"$0/stdin"`, dir))
	s.F.Env = strings.Split(strings.TrimSuffix(s.ReadFile(dir+"/env"), "\x00"), "\x00")
	return s.ReadFile(dir + "/stdin")
}

func (s *Script) start(argv []string) *Process {
	command := Command{Argv: argv, Stdin: s.SyncEnv()}
	if argv[0] == "root" {
		command.Argv, command.Root = argv[1:], true
	}
	return s.F.StartCommand(command)
}

func (s *Script) finish(process *Process, status string) {
	result := process.Wait()
	fmt.Fprint(s.Stdout(), result.Stdout)
	fmt.Fprint(s.Stderr(), result.Stderr)
	if strconv.Itoa(result.Status) != status {
		s.Fatalf("exit status %d, want %s", result.Status, status)
	}
}

func (s *Script) startJob(args []string) {
	process := s.start(args[1:])
	s.started[args[0]] = process
	s.Setenv(args[0]+"_PID", strconv.Itoa(process.Pid()))
}

func (s *Script) job(name string) *Process {
	if s.started[name] == nil {
		s.Fatalf("no job named %q was started", name)
	}
	return s.started[name]
}

func (s *Script) expand(files []string) {
	s.SyncEnv()
	var pairs []string
	for _, entry := range s.F.Env {
		name, value, _ := strings.Cut(entry, "=")
		pairs = append(pairs, "${"+name+"}", value)
	}
	for _, file := range files {
		s.F.Write(file, strings.NewReplacer(pairs...).Replace(s.F.Read(file)))
	}
}

func (s *Script) awaitScreen(args []string) {
	terminal := Terminal{s.F}
	terminal.Await(args[0])
	fmt.Fprint(s.Stdout(), terminal.Screen())
}

// serve starts a web server that answers "hello from VARIABLE". It sets VARIABLE to the server's
// name (or loopback address and port), VARIABLE_IP, and VARIABLE_LOG, a file of the requests.
func (s *Script) serve(args []string) {
	variable := args[1]
	log, err := os.Create(filepath.Join(s.F.T.TempDir(), "requests"))
	s.Check(err)
	s.Defer(func() { log.Close() })
	s.Setenv(variable+"_LOG", log.Name())
	handler := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_ = r.Write(log) // a client that hung up leaves a short entry
		fmt.Fprintln(w, "hello from", variable)
	})
	if args[0] == "local" {
		address := strings.TrimPrefix(s.F.ServeLocal(handler), "http://")
		s.Setenv(variable, address)
		s.Setenv(variable+"_PORT", strings.TrimPrefix(address, "127.0.0.1:"))
		return
	}
	where, known := map[string]testhost.Range{
		"public": testhost.Public, "public6": testhost.Public6, "private": testhost.Private, "private6": testhost.Private6,
	}[args[0]]
	if !known {
		s.Fatalf("no place named %q", args[0])
	}
	server := s.F.Serve(where, handler)
	s.Setenv(variable, server.Name)
	s.Setenv(variable+"_IP", server.IP.String())
}

func (s *Script) startModel(args []string) {
	var steps []mock.Step
	if len(args) > 0 {
		var err error
		steps, err = mock.ParseScript(s.F.Read(args[0]))
		s.Check(err)
	}
	s.model = s.F.Model(steps...)
	s.Setenv("MODEL", s.model.URL)
}

// harness also sets HARNESS_OPTIONS, quoted for a shell, for starting the harness in a terminal.
func (s *Script) harness(name string) mock.Harness {
	if s.model.Model == nil {
		s.Fatalf("start a model first")
	}
	harness := s.F.Harness(name, s.model.URL)
	for _, entry := range harness.Env {
		variable, value, _ := strings.Cut(entry, "=")
		s.Setenv(variable, value)
	}
	s.Setenv("HARNESS_OPTIONS", testhost.ShellLine(harness.Options...))
	return harness
}

func (s *Script) modelSaw(args []string) {
	out := s.Stdout()
	switch args[0] {
	case "text":
		fmt.Fprint(out, s.model.Text())
	case "tools":
		first, _ := s.model.Turn(0)
		fmt.Fprintln(out, strings.Join(first.Tools, "\n"))
	case "headers":
		for _, request := range s.model.Requests() {
			fmt.Fprintln(out, request.Method, request.Path)
			s.Check(request.Header.Write(out))
		}
	default:
		step, err := strconv.Atoi(args[0])
		s.Check(err)
		request, found := s.model.Turn(step + 1)
		if !found {
			s.Fatalf("the model heard nothing after step %d", step)
		}
		fmt.Fprint(out, request.News)
	}
}
