# shellcheck shell=bash
# ack-run works out what can come next. Where it has nothing to say, bash offers file names.
_ack_run() {
	mapfile -t COMPREPLY < <("$1" complete -- "${COMP_WORDS[@]:1:COMP_CWORD}" 2>/dev/null | cut -f1)
}
complete -o default -F _ack_run ack-run
