# shellcheck shell=bash
# Runs a command on a pod's terminal, and then prints its exit code in a mark, as the launcher does on pipes.
#
# Arguments: the mark's word, and then the command.
# This file is sent as one line in a process argument, so every statement ends in `;`.
word=$1;
shift;
# A size that the host sent could arrive after the command had asked for it.
stty rows 40 cols 120;
# A signal from the keyboard reaches this shell too, which has to outlive the command.
trap : INT QUIT TERM;
# This shell's notices about a killed command are not the command's output.
exec 3>&2 2>/dev/null;
"$@" 2>&3 3>&-;
printf '\036%s %s\n' "$word" "$?";
