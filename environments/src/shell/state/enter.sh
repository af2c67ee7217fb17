# shellcheck shell=bash disable=SC2154
# Stops a command whose directory could not be entered. The lines are joined into one, so every statement ends in `;`.
#
# The host defines:
#   __toolyard_missing   the directory, or nothing if it was entered
#   __toolyard_is_own    true if it is the shell's own directory, and not a workdir for this one command
if [[ -n $__toolyard_missing ]]; then
  builtin echo "Cannot enter the directory $__toolyard_missing: it is missing or not accessible.";
  if [[ $__toolyard_is_own = true ]]; then
    # The shell would be stuck there, so it moves to the nearest parent that it can enter.
    while [[ $__toolyard_missing = */* ]]; do
      __toolyard_missing=${__toolyard_missing%/*};
      builtin cd -- "$__toolyard_missing/" 2>/dev/null && builtin break;
    done;
    builtin echo "The command was not run. The shell is now in $PWD; run it again if that suits.";
  else
    builtin echo 'The command was not run; check workdir.';
  fi;
  builtin exit 126;
fi >&2;
