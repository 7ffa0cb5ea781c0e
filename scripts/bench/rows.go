package main

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"os/exec"
	"strconv"
	"strings"

	"ack-run/policy"
	"ack-run/scripts/testhost"
)

// prepare does work before the measuring, and writes it out so that no round pays for that.
func (b *bench) prepare(work ...string) error {
	if _, err := b.inside(native, work...)(); err != nil {
		return err
	}
	_, _, err := output(b.asUser("sync", "--file-system", "."))
	return err
}

// usualCaches are the folders that a developer's tools leave in the home. Each costs a launch a mount.
const usualCaches = `.nvm .npm/_cacache .npm/_npx .bun .pyenv .rustup .cargo/bin .cargo/registry .cargo/git go/bin go/pkg .m2/repository
	.local/bin .local/lib .local/share/pnpm .local/share/uv .cache/pip .cache/uv .cache/go-build .cache/pre-commit`

func launchIn(files int, caches ...string) func(*bench) ([]line, error) {
	return func(b *bench) ([]line, error) {
		if err := b.prepare("shell", "cd; mkdir -p . "+strings.Join(caches, " ")); err != nil {
			return nil, err
		} else if err := b.prepare("small-tree", strconv.Itoa(files)); err != nil {
			return nil, err
		}
		times, err := b.interleave(
			whole(func() *exec.Cmd { return b.ackRun("true", "dev") }),
			whole(b.bwrap),
			whole(func() *exec.Cmd { return b.codexSandbox("true") }),
			whole(func() *exec.Cmd { return b.asUser("sudo", "ack-run", "true", "dev") }),
			whole(func() *exec.Cmd { return b.asUser("sudo", "true") }),
			b.minimalLaunch,
		)
		if err != nil {
			return nil, err
		}
		label := fmt.Sprintf("launch of true, %d files, %d caches", files, len(caches))
		return []line{
			ratio(label, times[0][0], "bwrap", times[1][0], 2.5),
			ratio("  bwrap after two bare starts of the binary", times[5][0], "bwrap", times[1][0], 0),
			ratio(label, times[0][0], "codex", times[2][0], 1.0/3),
			ratio(label+", with sudo", times[3][0], "sudo true", times[4][0], 0),
		}, nil
	}
}

// bwrap runs as root, like ack-run, so that neither makes a user namespace.
func (b *bench) bwrap() *exec.Cmd {
	return testhost.Root().Command(b.project, "bwrap",
		"--unshare-pid", "--unshare-ipc", "--unshare-uts", "--unshare-net",
		"--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc", "--tmpfs", "/tmp",
		"--bind", b.project, b.project, "true")
}

func execs(b *bench) ([]line, error) {
	return b.shellWork("2,000 execs", 1.15, "true", "for i in $(seq 2000); do /bin/true; done")
}

func goBuild(b *bench) ([]line, error) {
	err := b.prepare("shell", `mkdir -p ~/.cache/go-build
		printf 'module example.com/server\n' >go.mod
		printf 'package main\nimport "net/http"\nfunc main() { http.ListenAndServe("", nil) }\n' >main.go`)
	if err != nil {
		return nil, err
	}
	return b.againstNative("cold go build of a web server", 1.05, "shell",
		"rm -f server; CGO_ENABLED=0 GOCACHE=$(mktemp -d -p ~/.cache/go-build) go build -buildvcs=false")
}

func listenPublic() (net.Listener, error) {
	return testhost.ListenOutside(netip.AddrPortFrom(testhost.Public.Next(), 80))
}

func download(b *bench) ([]line, error) {
	const megabytes = 500
	listener, err := listenPublic()
	if err != nil {
		return nil, err
	}
	defer listener.Close()
	megabyte := make([]byte, 1e6)
	go http.Serve(listener, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { //nolint:errcheck // returns once closed
		w.Header().Set("Content-Length", strconv.Itoa(megabytes*len(megabyte)))
		for range megabytes {
			_, _ = w.Write(megabyte) // curl fails on a short body
		}
	}))
	return b.againstRelay("500 MB download", 1.3, listener.Addr(), func(address string) []string {
		return []string{"shell", "curl -fsS -o /dev/null http://" + address}
	})
}

func connections(b *bench) ([]line, error) {
	listener, err := listenPublic()
	if err != nil {
		return nil, err
	}
	defer listener.Close()
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			_, _ = io.CopyN(conn, struct{ io.Reader }{conn}, 1) // the client checks for its byte
			conn.Close()
		}
	}()
	return b.againstRelay("1,000 short connections", 3, listener.Addr(), func(address string) []string { return []string{"connect", address} })
}

// hookCalls times both programs in the sandbox, under a stand-in that ack-run takes for claude and so serves hooks to.
func hookCalls(b *bench) ([]line, error) {
	const calls = 200
	repeat := func(command string) string {
		return fmt.Sprintf("for i in $(seq %d); do %s <report.json >/dev/null; done", calls, command)
	}
	agent := "#!/bin/sh\ntest -S " + policy.RunDir + "/" + policy.HookSocket + " && exec " +
		testhost.ShellLine("bench", "shell", repeat(policy.SelfPath+" hook PostToolUse"), repeat("/bin/true"))
	err := b.prepare("shell", "printf %s "+testhost.ShellLine(agent)+` >claude; chmod +x claude
		echo '{"tool_name": "Bash", "tool_use_id": "call", "tool_input": {"command": "true"}}' >report.json`)
	if err != nil {
		return nil, err
	}
	times, err := b.interleave(reported(func() *exec.Cmd { return b.ackRun("./claude", "dev") }))
	if err != nil {
		return nil, err
	}
	return []line{ratio("one hook call", times[0][0]/calls, "true", times[0][1]/calls, 6)}, nil
}
