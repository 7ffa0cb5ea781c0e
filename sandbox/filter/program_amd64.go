package filter

import _ "embed"

//go:embed program_amd64.bpf
var compiled []byte
