# shellcheck shell=bash
# Resolves paths and fetches files. It changes nothing.
#
# THE HOST SETS
#
#   purpose         `read` or `edit`. A read needs no inode, mode or count of links, and is quicker without them.
#   size_limit      The size of the largest file whose bytes are printed.
#   boundary        A word that no file holds, which ends each run of bytes.
#   private_folder  Where a commit keeps the scratch files of a file whose own folder cannot be written.
#
# and then calls print_protected once, and print_file for each path.
#
# IT PRINTS fields that each end in a NUL. A list is a series of fields, ended by an empty one. First come the umask, on
# a line, and a field for each protected path. Then, for each file:
#
#   kind            file, missing, directory, special, unreadable, blocked or loop.
#   entry           The path with the links in its folders followed.
#   target          The path with every link followed.
#   link_text       What the entry holds, if it is a link.
#   same_as         A protected path that is the same file, if there is one.
#   inode, mode, links, size
#                   As ls prints them, or 0.
#   scratch_folder  Where a commit would keep its scratch files.
#   a list          The folders in which a dead commit has left something, each ending in a slash.
#   a list          For a missing file, paths that may be another spelling of it or of one of its folders.
#   the bytes       Followed by the boundary, unless they are the last thing printed.

declare purpose size_limit boundary private_folder

MAX_LINK_HOPS=40
present_protected=()
checked_folders=
listed_folder=

# Sets $resolved to a path with the links in its folders followed. The folders need not exist.
resolve_folders() {
  local path=$1
  local rest=${path%/*} name=${path##*/} part
  resolved=
  if cd -P -- "$rest/" 2>/dev/null; then
    resolved=${PWD%/}
    rest=
  fi
  while [ -n "$rest" ]; do
    rest=${rest#/}
    part=${rest%%/*}
    rest=${rest#"$part"}
    case $part in
      '' | .) ;;
      ..) resolved=${resolved%/*} ;;
      *) follow_links "$resolved/$part" ;;
    esac
  done
  case $name in
    '' | .) ;;
    ..) resolved=${resolved%/*} ;;
    *) resolved=$resolved/$name ;;
  esac
  # A path that starts with two slashes keeps them in $PWD.
  resolved=${resolved/#\/\//\/}
}

# Sets $resolved to where a path leads whose folders are resolved already, and $first_link to what it holds if it is a
# link. The caller's $hops counts the links, so that a circle ends.
follow_links() {
  local link first=
  resolved=$1
  while [ -L "$resolved" ] && ((hops++ < MAX_LINK_HOPS)); do
    # The dot keeps newlines at the end of the link from being dropped.
    link=$(readlink -- "$resolved" && echo .)
    link=${link%??}
    first=${first:-$link}
    [[ $link == /* ]] || link=${resolved%/*}/$link
    while [[ $link == ?*/ ]]; do
      link=${link%/}
    done
    resolve_folders "$link"
  done
  first_link=$first
}

# Prints where each of the paths that the policy protects really is, or an empty field if it does not exist.
print_protected() {
  local path hops places=()
  umask
  for path; do
    resolved=
    if [[ -e $path || -L $path ]]; then
      hops=0
      resolve_folders "$path"
      follow_links "$resolved"
      present_protected+=("$path")
    fi
    places+=("$resolved")
  done
  (($# == 0)) || printf '%s\0' "${places[@]}"
}

# Sets $kind for $target. If nothing is there, it also sets $nearest_folder to the deepest of its parents that exists.
classify() {
  local path=$1
  if [ -L "$target" ]; then
    kind=loop
  elif [ -d "$target/" ]; then
    kind=directory
  elif [ -f "$target" ]; then
    kind='file'
    [ -r "$target" ] || kind=unreadable
  elif [ -e "$target" ] || [ -e "$path" ]; then
    kind=special
  else
    nearest_folder=${target%/*}
    while [ ! -e "$nearest_folder/" ] && [ ! -e "$nearest_folder" ]; do
      nearest_folder=${nearest_folder%/*}
    done
    kind=missing
    [ -x "$nearest_folder/" ] || kind=unreadable
    [ -d "$nearest_folder/" ] || kind=blocked
  fi
  case $target in
    # These are regular files in name only: they never end.
    /proc/kmsg | /proc/kcore | /proc/*/pagemap | /sys/*/trace_pipe*) kind=special ;;
  esac
}

# Sets $content if the file is short and holds no NUL, without starting a process. Before version 5.1, bash reads a byte
# at a time, and cat is quicker.
read_short_file() {
  ((BASH_VERSINFO[0] * 100 + BASH_VERSINFO[1] >= 501)) || return
  if IFS= read -r -d '' -n 65536 content 2>/dev/null <"$target"; then
    # It met a NUL, or the limit, before the end of the file.
    content=
  fi
  [ -n "$content" ]
}

# Sets $inode, $mode, $links and $size. Unlike stat, ls has the same options everywhere.
read_status() {
  local columns
  set -o noglob
  # shellcheck disable=SC2207 # The line is meant to be split into its columns.
  columns=($(exec ls -ldni -- "$target"))
  set +o noglob
  inode=${columns[0]} mode=${columns[1]} links=${columns[2]} size=${columns[5]}
}

# Adds a folder to $untidy_folders if it holds files of a commit, and no living commit has its lock.
check_for_leftovers() {
  local folder=$1/ file
  [[ $checked_folders == *"<$folder>"* ]] && return
  checked_folders+="<$folder>"
  for file in "$folder".toolyard-*; do
    [[ -O $file && ($file == *.journal || $file == *.new || $file == */.toolyard-lock) ]] || continue
    flock -n "$folder" true 2>/dev/null
    (($? == 1)) || untidy_folders+=("$folder")
    return
  done
}

# Sets $spellings to the paths beside the first missing name that could look the same as it. A name has another
# spelling only if it holds a space or a character beyond ASCII. Each folder is listed once.
list_spellings() {
  local rest=${target#"$nearest_folder"/}
  [[ ${rest%%/*} == *[^!-~]* && $listed_folder != "$nearest_folder/" ]] || return
  listed_folder=$nearest_folder/
  shopt -s dotglob nullglob
  spellings=("$nearest_folder"/*[^!-~]*)
}

# Prints the fields of one path, and leaves $kind, $target, $size and $content set.
describe() {
  local path=$1
  local hops=0 inode=0 mode=0 links=0 entry link_text same_as scratch_folder nearest_folder protected
  local untidy_folders=() spellings=()
  size=0 content=
  resolve_folders "$path"
  entry=$resolved
  follow_links "$entry"
  target=$resolved link_text=$first_link scratch_folder=${resolved%/*}
  classify "$path"
  case $kind in
    file)
      for protected in "${present_protected[@]}"; do
        [ "$target" -ef "$protected" ] && same_as=$protected
      done
      { [ "$purpose" = read ] && read_short_file; } || read_status
      [ -w "$scratch_folder/" ] || scratch_folder=$private_folder
      ;;
    directory) scratch_folder=$target ;;
    missing) list_spellings ;;
  esac
  check_for_leftovers "$scratch_folder"
  check_for_leftovers "${entry%/*}"
  printf '%s\0' "$kind" "$entry" "$target" "$link_text" "$same_as" "$inode" "$mode" "$links" "$size" "$scratch_folder" \
    "${untidy_folders[@]}" '' "${spellings[@]}" ''
}

end_part() {
  printf %s "$boundary"
}

# Prints the fields and the bytes of one path. For the last path `launch` is `exec`: nothing follows its bytes, so the
# program that prints them can take the shell's place, which saves a fork.
print_file() {
  local path=$1 launch=$2
  describe "$path"
  if [ -n "$content" ]; then
    printf %s "$content"
    [ -z "$launch" ] || exit 0
  elif [ "$kind" = file ] && ((size == 0)); then
    # The kernel's own files claim to be empty, whatever they hold.
    $launch head -c $((size_limit + 1)) <"$target" || exit
  elif [ "$kind" = file ] && ((size <= size_limit)); then
    $launch cat <"$target" || exit
  fi
  end_part
}
