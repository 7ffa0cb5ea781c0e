package main

import (
	"context"
	"encoding/json"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// emptyHooks measures, with no sandbox, what a harness itself spends on a hook before and after each step.
func emptyHooks(b *bench) (lines []line, err error) {
	for _, h := range []struct{ name, settings, after string }{
		{"claude", "/etc/claude-code/managed-settings.json", "PostToolBatch"},
		{"codex", "/etc/codex/hooks.json", "PostToolUse"},
	} {
		hook := json.RawMessage(`[{"hooks": [{"type": "command", "command": "true"}]}]`)
		settings, _ := json.Marshal(map[string]map[string]json.RawMessage{"hooks": {"PreToolUse": hook, h.after: hook}}) // it is valid
		times, err := b.interleave(withFile(h.settings, settings, b.timeSteps(h.name)), b.timeSteps(h.name))
		if err != nil {
			return nil, err
		}
		lines = append(lines, line{
			work: "added to " + h.name + " by two empty hooks alone", ours: milliseconds(times[0][0]), beside: native + " " + milliseconds(times[1][0]),
			value: (times[0][0] - times[1][0]).Seconds() * 1000, unit: " ms",
		})
	}
	return lines, nil
}

func withFile(path string, content []byte, inner trial) trial {
	return func() ([]time.Duration, error) {
		if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
			return nil, err
		}
		if err := os.WriteFile(path, content, 0o644); err != nil {
			return nil, err
		}
		defer os.Remove(path) //nolint:errcheck // root has just made it
		return inner()
	}
}

// minimalRelay splices each connection on loopback to a server, which is the least that a relay must do.
func minimalRelay(server net.Addr) (net.Listener, error) {
	config := net.ListenConfig{KeepAlive: -1, Control: func(_, _ string, socket syscall.RawConn) error {
		return socket.Control(func(fd uintptr) { // as in a run; a failure only costs time
			_ = unix.SetsockoptString(int(fd), unix.IPPROTO_TCP, unix.TCP_CONGESTION, "reno")
		})
	}}
	config.SetMultipathTCP(false)
	listener, err := config.Listen(context.Background(), "tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	pass := func(to, from net.Conn) {
		_, _ = io.Copy(to, from) // the client checks what arrives
		to.Close()
	}
	go func() {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			if upstream, err := net.Dial("tcp", server.String()); err != nil {
				client.Close()
			} else {
				go pass(upstream, client)
				go pass(client, upstream)
			}
		}
	}()
	return listener, nil
}

// againstRelay is againstNative for work on a server, with a second line for the minimal relay.
func (b *bench) againstRelay(label string, target float64, server net.Addr, work func(address string) []string) ([]line, error) {
	relay, err := minimalRelay(server)
	if err != nil {
		return nil, err
	}
	defer relay.Close()
	direct := work(server.String())
	times, err := b.interleave(b.inside("dev", direct...), b.inside(native, direct...), b.inside(native, work(relay.Addr().String())...))
	if err != nil {
		return nil, err
	}
	return []line{
		ratio(label, times[0][0], native, times[1][0], target),
		ratio("  the same through the minimal relay", times[2][0], native, times[1][0], 0),
	}, nil
}

// minimalLaunch does only what a launch must do in turn: start the supervisor, start the monitor, and build a sandbox.
func (b *bench) minimalLaunch() ([]time.Duration, error) {
	var sum time.Duration
	for _, cmd := range []*exec.Cmd{b.asUser("ack-run", "version"), b.asUser("ack-run", "version"), b.bwrap()} {
		_, elapsed, err := output(cmd)
		if err != nil {
			return nil, err
		}
		sum += elapsed
	}
	return []time.Duration{sum}, nil
}
