# shellcheck shell=bash
# Lists directories and their ignore files, for walk.rs.
#
# The host appends calls of `print_rules`, `list_all` or `list_folders`, each with the absolute path of a directory.
# The root directory is given as an empty string. Every record is one letter, a text and a NUL:
#
#   D PATH   The records up to the next D are about this directory.
#   0 TEXT   Its .rgignore. Likewise 1 is its .ignore, 2 its .gitignore and 3 its repository's info/exclude.
#   G        It is the top of a Git repository.
#   U        It cannot be read.
#   f NAME   It holds this regular file. F is a link to one.
#   s NAME   It holds this subdirectory. S is a link to one. A link to a directory above it is left out.

MAX_RULE_BYTES=1048576
shopt -s nullglob dotglob

print_ignore_file() {
  local letter=$1 file=$2
  local text
  if [ -f "$file" ] && [ -r "$file" ]; then
    IFS= read -r -d '' -n "$MAX_RULE_BYTES" text <"$file"
    printf '%s%s\0' "$letter" "$text"
  fi
}

print_rules() {
  local directory=$1
  local git=$directory/.git
  local common
  printf 'D%s\0' "$directory"
  print_ignore_file 0 "$directory/.rgignore"
  print_ignore_file 1 "$directory/.ignore"
  print_ignore_file 2 "$directory/.gitignore"
  [ -e "$git" ] || return 0
  printf 'G\0'
  # In a linked worktree .git is a file, `gitdir: PATH`, and the excludes are those of the main repository.
  if [ -f "$git" ] && read -r _ git <"$git" && [ -f "$git/commondir" ] && read -r common <"$git/commondir"; then
    case $common in
      /*) git=$common ;;
      *) git=$git/$common ;;
    esac
  fi
  print_ignore_file 3 "$git/info/exclude"
}

# Succeeds if a link leads to one of the directories that it lies in, so that following it would never end.
leads_upwards() {
  local link=$1
  local above=$link
  while [ -n "$above" ]; do
    above=${above%/*}
    [ "$link" -ef "$above/" ] && return 0
  done
  return 1
}

print_entry() {
  local path=$1
  local letter
  if [ -f "$path" ]; then
    letter=f
    [ -L "$path" ] && letter=F
  elif [ ! -d "$path" ]; then
    return 0
  elif [ ! -L "$path" ]; then
    letter=s
  elif leads_upwards "$path"; then
    return 0
  else
    letter=S
  fi
  printf '%s%s\0' "$letter" "${path##*/}"
}

list_all() {
  local directory=$1
  local path
  print_rules "$directory"
  if [ ! -r "$directory/" ] || [ ! -x "$directory/" ]; then
    printf 'U\0'
  fi
  for path in "$directory"/*; do
    print_entry "$path"
  done
}

list_folders() {
  local directory=$1
  local path
  print_rules "$directory"
  for path in "$directory"/*/; do
    print_entry "${path%/}"
  done
}
