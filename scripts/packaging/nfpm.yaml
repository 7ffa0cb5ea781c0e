# scripts/packaging/build sets the variables.
name: ack-run
arch: ${ARCH}
version: ${VERSION}
section: devel
maintainer: The ack-run authors
description: |
  Sandbox for AI coding agents
  Starts a coding agent with a persona inside a sandbox that the kernel
  enforces. It needs Linux 6.1 or later.
recommends: [git]
suggests: [podman, crun, slirp4netns, netavark, aardvark-dns, iptables, nftables, catatonit] # for --grant containers
contents:
  - {src: "${DESTDIR}/usr", dst: /usr, type: tree, expand: true}
scripts:
  preinstall: scripts/packaging/before-install
  postinstall: scripts/packaging/after-install
  preremove: scripts/packaging/before-remove
  postremove: scripts/packaging/after-remove
