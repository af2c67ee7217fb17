# shellcheck shell=bash
# The stub: a bash that is started early and waits for one script. `stub.rs` writes the other side.
#
# Stdin carries:  a line with the script's length, the script, and then whatever the script itself is to read.
# The script is ASCII, so its length is the same in every locale. If the input ends early, nothing is run.
#
# This file is sent as one line in a process argument, so every statement ends in `;` and no backslash is used.
read -r __toolyard_length && {
  # `read -N` takes a block at a time. A bash that lacks it reads a byte at a time.
  IFS= read -r -N "$__toolyard_length" __toolyard_script 2>/dev/null ||
    IFS= read -r -d '' -n "$__toolyard_length" __toolyard_script;
} && eval "$__toolyard_script"
