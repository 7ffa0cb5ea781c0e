version: "2"

run:
  tests: true
  build-tags: [e2e, vm, generate, real]
  allow-serial-runners: true

linters:
  default: standard # errcheck, govet, ineffassign, staticcheck, unused
  enable:
    - bidichk
    - bodyclose
    - copyloopvar
    - depguard
    - durationcheck
    - errname
    - errorlint
    - exhaustive
    - gocheckcompilerdirectives
    - gocognit
    - gocritic
    - intrange
    - makezero
    - misspell
    - nilerr
    - nolintlint
    - predeclared
    - reassign
    - revive
    - unconvert
    - unparam
    - usestdlibvars
    - usetesting
    - wastedassign
  settings:
    # Imports point up the table of packages in docs/architecture.md. Patterns match absolute paths,
    # and ${base-path} is this folder.
    depguard:
      rules:
        policy:
          files: ["${base-path}/policy/**", "!$test"]
          list-mode: lax
          allow: [ack-run/policy]
          deny:
            - {pkg: ack-run, desc: policy imports nothing else of ack-run}
            - {pkg: os, desc: policy is pure}
            - {pkg: net/http, desc: policy is pure}
            - {pkg: syscall, desc: policy is pure}
            - {pkg: golang.org/x/sys, desc: policy is pure}
        overlay:
          files: ["${base-path}/overlay/**", "!$test"]
          list-mode: lax
          allow: [ack-run/policy, ack-run/overlay, ack-run/sandbox/linux]
          deny: [{pkg: ack-run, desc: overlay imports only policy and sandbox/linux}]
        bpf:
          files: ["${base-path}/bpf/**", "!$test"]
          list-mode: lax
          allow: [ack-run/policy, ack-run/bpf, ack-run/sandbox/linux]
          deny: [{pkg: ack-run, desc: bpf imports only policy and sandbox/linux}]
        sandbox:
          files: ["${base-path}/sandbox/**", "!$test"]
          list-mode: lax
          allow: [ack-run/policy, ack-run/bpf, ack-run/sandbox]
          deny: [{pkg: ack-run, desc: sandbox imports only policy and bpf}]
        # What the monitor runs as root. The list is closed, so no package in it can bring in a parser.
        monitor:
          files:
            - "${base-path}/bpf/**"
            - "${base-path}/policy/layout/**"
            - "${base-path}/sandbox/{cgroup,linux,monitor,netns,rootfs,seccomp,wire}/*.go"
            - "!$test"
          list-mode: strict
          allow:
            - bytes$
            - cmp$
            - crypto/rand$
            - crypto/sha256$
            - embed$
            - encoding/binary$
            - encoding/hex$
            - errors$
            - fmt$
            - io$
            - io/fs$
            - iter$
            - maps$
            - math$
            - net$
            - net/netip$
            - os$
            - path$
            - path/filepath$
            - runtime$
            - runtime/debug$
            - slices$
            - strconv$
            - strings$
            - structs$
            - sync$
            - syscall$
            - time$
            - unsafe$
            - ack-run/bpf$
            - ack-run/policy/layout$
            - ack-run/sandbox/cgroup$
            - ack-run/sandbox/linux$
            - ack-run/sandbox/netns$
            - ack-run/sandbox/rootfs$
            - ack-run/sandbox/seccomp$
            - ack-run/sandbox/wire$
            - github.com/cilium/ebpf
            - github.com/dchest/siphash
            - github.com/landlock-lsm/go-landlock
            - github.com/vishvananda/netlink
            - github.com/vishvananda/netns
            - golang.org/x/sys/unix
        linux:
          files: ["${base-path}/sandbox/linux/**", "!$test"]
          list-mode: lax
          deny: [{pkg: ack-run, desc: "any package may import sandbox/linux, so it imports none"}]
        product:
          files: ["${base-path}/supervisor/**", "${base-path}/cmd/**", "!$test"]
          list-mode: lax
          deny: [{pkg: ack-run/scripts, desc: scripts is for tests and development}]
    errcheck:
      check-type-assertions: true
      # Releasing a descriptor and printing to the terminal leave nothing to do on failure.
      # Closing a file that was written is the exception: check that one.
      exclude-functions:
        - (io.Closer).Close
        - (io/fs.File).Close
        - (*os.File).Close
        - (*os.Root).Close
        - (net.Conn).Close
        - (net.Listener).Close
        - golang.org/x/sys/unix.Close
        - fmt.Fprint
        - fmt.Fprintf
        - fmt.Fprintln
    exhaustive:
      default-signifies-exhaustive: true
    gocognit:
      min-complexity: 25
    nolintlint:
      require-explanation: true
      require-specific: true
  exclusions:
    generated: strict

formatters:
  enable: [gofmt]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
