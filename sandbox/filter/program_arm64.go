package filter

import _ "embed"

//go:embed program_arm64.bpf
var compiled []byte
