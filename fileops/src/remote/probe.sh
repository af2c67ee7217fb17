# Looks at files and prints what it finds as NUL-terminated fields. The host sets $limit and $boundary,
# and $reading if it needs no inode or count of links.

# Sets $resolved to $1 with the links in its directories followed. The directories need not exist.
resolve_parents() {
  local rest=${1%/*} part
  resolved=
  if cd -P -- "$rest/" 2>/dev/null; then
    resolved=${PWD%/}
  else
    while [ -n "$rest" ]; do
      rest=${rest#/}; part=${rest%%/*}; rest=${rest#"$part"}
      case $part in
        '' | .) ;;
        ..) resolved=${resolved%/*} ;;
        *) follow "$resolved/$part" ;;
      esac
    done
  fi
  case ${1##*/} in
    '' | .) ;;
    ..) resolved=${resolved%/*} ;;
    *) resolved=$resolved/${1##*/} ;;
  esac
  resolved=${resolved/#\/\//\/}
}

# Sets $resolved to where $1 leads. Its directories are already resolved.
follow() {
  local link
  resolved=$1
  while [ -L "$resolved" ] && ((hops++ < 40)); do
    link=$(readlink -- "$resolved"; echo .); link=${link%??}
    case $link in /*) ;; *) link=${resolved%/*}/$link ;; esac
    while [[ $link == ?*/ ]]; do link=${link%/}; done
    resolve_parents "$link"
  done
}

# Prints where each path that the policy cares about really is.
landmarks() {
  local path places=()
  present=()
  for path; do
    resolved=
    if [[ -e $path || -L $path ]]; then hops=0; resolve_parents "$path"; follow "$resolved"; present+=("$path"); fi
    places+=("$resolved")
  done
  [ $# = 0 ] || printf '%s\0' "${places[@]}"
}

# Sets $content if the file is short and holds no NUL, without starting a process.
# Before version 5.1, bash reads a byte at a time.
fetch_small() {
  ((BASH_VERSINFO[0] * 100 + BASH_VERSINFO[1] >= 501)) || return
  if IFS= read -r -d '' -n 65536 content 2>/dev/null <"$target"; then content=; fi
  ((${#content}))
}

# Prints a file's kind, its two paths, a landmark that is the same file, and its inode, links and size.
describe() {
  local entry same= path parent
  hops=0 inode=0 links=0 size=0 content=
  resolve_parents "$1"; entry=$resolved
  follow "$entry"; target=$resolved
  if [ -L "$target" ]; then kind=loop
  elif [ -d "$target/" ]; then kind=directory
  elif [ -f "$target" ]; then
    kind=file
    [ -r "$target" ] || kind=unreadable
    for path in "${present[@]}"; do [ "$target" -ef "$path" ] && same=$path; done
  elif [ -e "$target" ] || [ -e "$1" ]; then kind=special
  else
    parent=${target%/*}
    while [ ! -e "$parent/" ] && [ ! -e "$parent" ]; do parent=${parent%/*}; done
    if [ ! -d "$parent/" ]; then kind=blocked; elif [ -x "$parent/" ]; then kind=missing; else kind=unreadable; fi
  fi
  # These are regular files in name only: they never end.
  case $target in /proc/kmsg | /proc/kcore | /proc/*/pagemap | /sys/*/trace_pipe*) kind=special ;; esac
  if [ "$kind" = file ] && ! { [ -n "$reading" ] && fetch_small; }; then
    set -f; set -- $(ls -ldni -- "$target"); set +f
    inode=$1 links=$3 size=$6
  fi
  printf '%s\0' "$kind" "$entry" "$target" "$same" "$inode" "$links" "$size"
}

end_part() { printf '%s' "$boundary"; }

# Describes a file and prints its bytes, unless it is too large. With $2 as `exec`, they may end the script.
load() {
  describe "$1"
  if ((${#content})); then printf %s "$content"
  elif [ "$kind" != file ] || ((size > limit)); then :
  elif ((size)); then $2 cat <"$target" || exit
  # The kernel's own files claim to be empty, whatever they hold.
  else $2 head -c $((limit + 1)) <"$target" || exit
  fi
  end_part
}
