# shellcheck shell=bash
# Looks at files for the guard, and changes nothing.
#
# The first argument names the function to run, and the others are that function's. Every record that is printed
# is one letter, then a path, then a NUL:
#
#   T  the next target begins         D  a folder
#   ?  something could not be told    F  a file, or anything else that is neither a folder nor a link
#   M  a path that is missing         L  a link
#   G  a `.git`                       R  the top of a repository

# Paths are split nowhere, and a glob that matches nothing stays as it is.
IFS=
unset CDPATH GLOBIGNORE
# The folders of one target are given to one `find`, so their number is limited by the size of a command line.
max_folders=2000

emit() {
  printf '%s%s\0' "$1" "$2"
}

# Runs Git with none of the programs that a repository's settings could start while files are listed.
quiet_git() {
  GIT_OPTIONAL_LOCKS=0 git -c core.fsmonitor=false "$@" 2>/dev/null
}

# Succeeds if an absolute path that cannot be seen is really missing, and not behind a folder that is closed to us.
is_missing() {
  local ancestor=$1
  while [[ -n $ancestor && ! -e $ancestor ]]; do
    ancestor=${ancestor%/*}
  done
  [[ ! -d $ancestor || -x $ancestor ]]
}

# Prints what is at an absolute path, with the links among its parents resolved. A folder is added to `folders`.
describe() {
  local path=$1
  local name=${path##*/}
  # With a slash or a dot at its end, a path means the folder that a link leads to.
  if [[ -d $path ]] && [[ ! -L $path || $name = '' ]]; then
    cd -P -- "$path" || { emit '?'; return; }
    emit D "$PWD"
    folders+=("$PWD")
  elif ! cd -P -- "${path%/*}/" 2>/dev/null; then
    if [[ ! -d ${path%/*} ]] && is_missing "$path"; then emit M "$path"; else emit '?'; fi
  elif [[ -L $name ]]; then
    emit L "${PWD%/}/$name"
  elif [[ -e $name ]]; then
    emit F "${PWD%/}/$name"
  else
    emit M "${PWD%/}/$name"
  fi
}

# Sets `matches` to the absolute paths that a word may mean in a directory, whether or not it was quoted.
expand() {
  local directory=$1 word=$2 prefix='' match
  [[ $word = /* ]] || prefix=${directory%/}/
  matches=("$prefix$word")
  for match in "$prefix"$word; do
    [[ $match = "$prefix$word" ]] || matches+=("$match")
  done
}

# Describes each path that a command prints, relative to a prefix. A command that fails makes the target unsure.
describe_printed() {
  local prefix=$1 path
  shift
  while read -r -d '' path; do
    if [[ -z $path ]]; then emit '?'; else describe "$prefix${path%/}"; fi
  done < <("$@" || printf '\0')
}

describe_git_files() {
  local directory=$1
  shift
  describe_printed "$directory/" quiet_git -C "$directory" ls-files -z "$@" -- :/
}

describe_target() {
  local selection=$1 directory=$2 word=$3 pattern=$4 match matches
  expand "$directory" "$word"
  for match in "${matches[@]}"; do
    case $selection in
      itself) describe "$match" ;;
      named)
        if [[ -e $match || -L $match ]]; then
          describe_printed '' find "$match" -name "$pattern" -prune -print0
        else
          describe "$match"
        fi
        ;;
      modified) describe_git_files "$directory" --modified ;;
      untracked) describe_git_files "$directory" --others --exclude-standard ;;
      ignored) describe_git_files "$directory" --others --exclude-standard --ignored --directory ;;
    esac
  done
}

# Takes four arguments for each target, as `describe_target` does. Prints what each means, and the first `.git` in it.
resolve() {
  local folders store
  hash find || return
  while (($# >= 4)); do
    emit T
    folders=()
    describe_target "$1" "$2" "$3" "$4"
    if ((${#folders[@]} > max_folders)); then
      emit '?'
    elif ((${#folders[@]} > 0)); then
      # A folder that cannot be read cannot be emptied either, so its errors do not count.
      if read -r -d '' store < <(find "${folders[@]}" -name .git -prune -print0 2>/dev/null); then
        emit G "$store"
      fi
    fi
    shift 4
  done
}

# Prints all that is in some folders, but stops at those with certain names. Takes the tests of `find` for those names,
# then `--`, then the folders.
list() {
  local name_tests=()
  while [[ $1 != -- ]]; do
    name_tests+=("$1")
    shift
  done
  shift
  find "$@" -mindepth 1 \
    -type d \( "${name_tests[@]}" \) -prune -exec printf 'D%s\0' {} + \
    -o ! -type d -exec printf 'F%s\0' {} + || emit '?'
}

# Prints the top of the repository that holds a folder, and then, relative to that, each file that Git does not ignore.
# Prints nothing outside a repository, nor in one of the whole home folder: that ignores all but a few settings, and
# `~/bin` is no build output.
unignored() {
  local folder=$1 top
  top=$(quiet_git -C "$folder" rev-parse --show-toplevel) || return 0
  [[ $top -ef ~ ]] && return 0
  emit R "$top"
  quiet_git -C "$top" ls-files -z --cached --others --exclude-standard
}

"$@"
