# shellcheck shell=bash
# Finds what the path of a search names.
#
# The host appends `locate PATH`, with an absolute path, and then the command that searches.
# `locate` enters the directory that PATH names or lies in, and sets `name` to the file's name, or to nothing for a
# directory. Links are resolved in both. It prints:
#
#   DIRECTORY NUL NAME NUL
#
# If it cannot, it prints nothing and ends the script with one of the codes below, which ripgrep.rs knows too.

NOT_FOUND=10
DENIED=11
SPECIAL_FILE=12

locate() {
  local path=$1
  local link
  name=
  if [ -f "$path" ]; then
    while [ -L "$path" ]; do
      link=$(readlink "$path") || exit "$DENIED"
      case $link in
        /*) path=$link ;;
        *) path=${path%/*}/$link ;;
      esac
    done
    [ -r "$path" ] || exit "$DENIED"
    name=${path##*/}
    path=${path%/*}/
  elif [ ! -e "$path" ]; then
    exit "$NOT_FOUND"
  elif [ ! -d "$path" ]; then
    exit "$SPECIAL_FILE"
  elif [ ! -r "$path" ]; then
    exit "$DENIED"
  fi
  cd -P "$path" || exit "$DENIED"
  printf '%s\0%s\0' "$PWD" "$name"
}
