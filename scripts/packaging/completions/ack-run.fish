function __ack_run_choices
    set -l words (commandline -opc)
    set -l current (commandline -ct)
    ack-run complete -- $words[2..] "$current" 2>/dev/null | string match --regex '.+'
    or __fish_complete_path $current
end
complete -c ack-run -f -a '(__ack_run_choices)'
