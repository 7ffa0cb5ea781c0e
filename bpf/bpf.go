// Package bpf holds the eBPF programs, and the code that loads them and decodes their events.
//
// The monitor loads three, as root: one reports a run's forks, execs and exits (slot.go), one marks its TCP
// sockets with the connecting process (network.go), and one steers its connections to the supervisor (steer.go).
// The supervisor reads the events without privilege (watch.go), and runs a fourth to learn a thread's umask
// (creator.go). A fifth serves supervisor/hostguard, and reports harnesses that start outside any run (guard.go).
//
// Every object is compiled once for little-endian machines, which covers amd64 and arm64, and adapts
// to the running kernel through CO-RE. The generated files are committed, so a build needs no clang.
package bpf

//go:generate go tool bpf2go -target bpfel -type header -type exec_event -type kind -type flag -type limit -type process_key -type verdict -type creator trace trace.bpf.c -- -Wall -Werror -mcpu=v3
