# shellcheck shell=bash
# Lists the names beside the first missing name of a path, for spelling.rs.
#
# The host appends `neighbours PATH`, with an absolute path. It prints the longest start of the path that is a
# directory, without its last slash, and then the names in that directory:
#
#   DIRECTORY NUL NAME NUL NAME NUL ...

neighbours() {
  local directory=$1
  local paths
  shopt -s nullglob dotglob
  until [ -d "$directory/" ]; do
    directory=${directory%/*}
  done
  paths=("$directory"/*)
  printf '%s\0' "$directory" "${paths[@]##*/}"
}
