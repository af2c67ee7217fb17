# shellcheck shell=bash
# Stand-ins for a pager or an editor that a foreground command runs by name. The host wraps each such program in a
# function that calls one of these with the program's name and arguments. No function that mentions `__toolyard` is
# kept in the shell's state.

# A pager whose output is not a terminal only copies its input.
function __toolyard_pager {
  command "$@" | command cat
  builtin return "${PIPESTATUS[0]}"
}

# An editor runs only if it is given something to do: keys on its stdin, or an option that holds commands.
function __toolyard_editor {
  builtin local __toolyard_is_scripted=false __toolyard_argument
  if ! [[ /dev/stdin -ef /dev/null || -t 0 ]]; then
    __toolyard_is_scripted=true
  fi
  for __toolyard_argument in "${@:2}"; do
    case $__toolyard_argument in
      +*[!0-9]* | -[cSlrhV]* | -[sEe] | -*[Ee]s | -batch) __toolyard_is_scripted=true ;;
      --batch | --cmd | --eval | --script | --headless | --help | --version) __toolyard_is_scripted=true ;;
    esac
  done
  if [[ $__toolyard_is_scripted = true ]]; then
    command "$@"
    builtin return
  fi
  builtin echo "$1 was not started, since nothing can be typed here. Run it with pty=true and background=true." >&2
  builtin return 1
}
