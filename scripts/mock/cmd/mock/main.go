// Command mock serves the mock model or the mock MCP server, for use by hand and in test scripts.
package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"slices"
	"strings"

	"ack-run/scripts/mock"
	"ack-run/scripts/testhost"
)

const usage = `usage:
  mock mcp [ADDRESS]            an MCP server on stdio, or on HTTP at ADDRESS
  mock model ADDRESS SCRIPT     a model that prints each request as a line of JSON
  mock run HARNESS SCRIPT [LAUNCHER...]
                                one headless run against a model; prints what each step returned.
                                LAUNCHER is, for example: sudo ack-run claude dev --

SCRIPT is text with a step on each line: shell COMMAND, tool NAME JSON, or say TEXT`

func main() {
	var err error
	switch args := os.Args[1:]; {
	case len(args) == 1 && args[0] == "mcp":
		err = mock.MCP{}.ServeStdio(os.Stdin, os.Stdout)
	case len(args) == 2 && args[0] == "mcp":
		err = http.ListenAndServe(args[1], mock.MCP{})
	case len(args) == 3 && args[0] == "model":
		err = serveModel(args[1], args[2])
	case len(args) >= 3 && args[0] == "run":
		err = runHarness(args[1], args[2], args[3:])
	default:
		err = errors.New(usage)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "mock:", err)
		os.Exit(1)
	}
}

func serveModel(address, script string) error {
	steps, err := mock.ParseScript(script)
	if err != nil {
		return err
	}
	model := mock.NewModel(steps...)
	log := json.NewEncoder(os.Stdout)
	model.OnRequest = func(request mock.Request) {
		if err := log.Encode(request); err != nil {
			fmt.Fprintln(os.Stderr, "mock:", err)
		}
	}
	return http.ListenAndServe(address, model)
}

func runHarness(name, script string, launcher []string) error {
	// A harness writes to the home folder, and would use any login that it found there.
	if _, err := os.Stat(testhost.Marker); err != nil {
		return errors.New("run this on a disposable host: scripts/test-host --user --harnesses mock run")
	}
	steps, err := mock.ParseScript(script)
	if err != nil {
		return err
	}
	model := mock.NewModel(steps...)
	server := httptest.NewServer(model)
	defer server.Close()
	harness, err := mock.FindHarness(name, server.URL)
	if err != nil {
		return err
	}
	if err := harness.WriteSettings(os.Getenv("HOME")); err != nil {
		return err
	}
	argv := harness.Command(launcher...)
	cmd := exec.Command(argv[0], argv[1:]...)
	cmd.Env, cmd.Stdout, cmd.Stderr = slices.Concat(os.Environ(), harness.Env), os.Stdout, os.Stderr
	err = cmd.Run()
	for index, step := range steps {
		if result := model.Result(index); result != "" {
			fmt.Printf("\nmodel> %s\n  %s\n", step, strings.ReplaceAll(strings.TrimSpace(result), "\n", "\n  "))
		}
	}
	return err
}
