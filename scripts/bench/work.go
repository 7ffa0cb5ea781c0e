package main

import (
	"encoding/json"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"time"
)

// work is this program's other half, which runs as the user, in the sandbox or outside.
// It does a job once for each argument, and prints the times as JSON.
func work(name string, args []string) error {
	job, known := map[string]func(string) error{
		"shell": runShell, minimal: underMinimalGate, empty: underEmptyGate, "connect": connectOften, "churn": churnFiles,
		"move-out": moveOut, "move-back": moveBack,
		"small-tree": treeOf(0), "line-tree": treeOf(1), "source-tree": treeOf(sourceFileLines),
	}[name]
	if !known {
		return fmt.Errorf("no work is named %q", name)
	}
	var times []time.Duration
	for _, arg := range args {
		start := time.Now()
		if err := job(arg); err != nil {
			return err
		}
		times = append(times, time.Since(start))
	}
	return json.NewEncoder(os.Stdout).Encode(times)
}

func runShell(script string) error {
	shell := exec.Command("sh", "-ec", script)
	shell.Stderr = os.Stderr
	return shell.Run()
}

const connectionCount = 1000

// connectOften makes short connections one after another, each a byte out and a byte back.
func connectOften(address string) error {
	for range connectionCount {
		conn, err := net.Dial("tcp", address)
		if err != nil {
			return err
		}
		message := []byte{'x'}
		if _, err = conn.Write(message); err == nil {
			_, err = io.ReadFull(conn, message)
		}
		conn.Close()
		if err != nil {
			return err
		}
	}
	return nil
}

// churnFiles makes that many changes, by creating and deleting files with ever new names.
func churnFiles(changes string) error {
	count, err := strconv.Atoi(changes)
	for i := 0; i < count/2 && err == nil; i++ {
		name := "churn-" + strconv.Itoa(i)
		if err = os.WriteFile(name, nil, 0o644); err == nil {
			err = os.Remove(name)
		}
	}
	return err
}

// sourceFileLines makes a file of 10 KB, about the mean in Go's own source tree.
const sourceFileLines = 200

const filesPerFolder = 20

func treeFile(index int) string {
	return fmt.Sprintf("tree/%d/%d/%d.go", index/1000, index/filesPerFolder, index)
}

// treeOf returns a job that fills the folder "tree" with a number of files.
func treeOf(lines int) func(string) error {
	content := []byte(strings.Repeat("\tif err := step(ctx, name); err != nil { return }\n", lines))
	return func(files string) error {
		count, err := strconv.Atoi(files)
		for i := 0; i < count && err == nil; i++ {
			if err = os.MkdirAll(filepath.Dir(treeFile(i)), 0o755); err == nil {
				err = os.WriteFile(treeFile(i), content, 0o644)
			}
		}
		return err
	}
}
