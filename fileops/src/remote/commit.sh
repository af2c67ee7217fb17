# Changes all the files or none. New content is first written beside its file and checked, and only then
# put in place. The host sets $id, $spare (a temporary directory), $steps and $small (the
# input is short plain text), and numbers the steps. With $inline, that input is in $content already.
# With $received, lone.sh has stored it in $side.
# The last line printed is `done`, or what went wrong and the number of the step.

staged=(${received:+"$side"}) leftovers=() kept=() undo=() new=() in_place=() spool= journal= copier=
set -C
[ -n "$inline" ] || ((BASH_VERSINFO[0] >= 5)) || small=

hold_signals() { trap '' HUP INT TERM PIPE; }
trap 'fail interrupted 0' HUP INT TERM PIPE
trap '' XFSZ

sweep() { [ $# = 0 ] || rm -f -- "$@"; }

on_failure() { local command; printf -v command '%q ' "$@"; undo+=("$command"); }

fail() {
  local verdict=$1 i
  hold_signals
  [ -z "$copier" ] || wait "$copier"
  [ ! -e "$journal" ] || { echo undoing >>"$journal"; leftovers=("$journal"); }
  sweep "${staged[@]}"
  for ((i = ${#undo[@]} - 1; i >= 0; i--)); do eval "${undo[i]}" || verdict=stranded; done
  if [ "$verdict" = stranded ]; then printf ' Old content is kept in: %s' "${kept[*]}" >&2; else sweep "${kept[@]}"; fi
  sweep "${leftovers[@]}"
  echo "$verdict $2"
  exit 1
}

finish() { sweep "${leftovers[@]}" "${kept[@]}"; echo done; }

# Sets $side to a name for step $1 beside the file $2, ending in $3.
beside() {
  local directory=${2%/*} name=${2##*/}
  [ -w "$directory/" ] || [ ! -e "$2" ] || directory=$spare
  [ ${#name} -le 100 ] || name=
  side=$directory/.$name.toolyard-$id-$1.$3
}

# The journal counts the steps begun, for recover.sh. Removing it is what makes the changes final.
journal_beside() { beside all "$1" journal; journal=$side; }

begin() {
  [ "$steps" -gt 1 ] || [ -n "$2" ] || return 0
  [ -e "$journal" ] || leftovers=("$journal" "${leftovers[@]}")
  echo step >>"$journal" || fail failed "$1"
}

remove_directory() { rmdir -- "$1" 2>/dev/null; :; }

make_parents() {
  local directory=${2%/*} missing=()
  while [ ! -e "$directory/" ] && [ ! -e "$directory" ]; do missing=("$directory" "${missing[@]}"); directory=${directory%/*}; done
  [ ${#missing[@]} = 0 ] && return
  for directory in "${missing[@]}"; do on_failure remove_directory "$directory"; done
  mkdir -p -- "${2%/*}" || fail failed "$1"
  echo directories
}

# Several contents arrive as one stream, which has to be stored before it can be split.
spool() {
  spool=$spare/.toolyard-$id.spool
  staged+=("$spool") leftovers+=("$spool")
  (umask 077; exec cat >"$spool") || fail failed "$1"
}

# Writes the $3 bytes at offset $2 of the input to the file $1.
receive() {
  if [ -n "$inline" ]; then printf %s "$content" >"$1"; return; fi
  if [ -z "$spool" ]; then exec cat >"$1"; fi
  tail -c "+$(($2 + 1))" <"$spool" 2>/dev/null | head -c "$3" >"$1" || { [ "$3" = 0 ] && : >|"$1"; }
}

# Writes the input, of $2 bytes, to $side without starting a process.
receive_small() {
  [ -n "$inline" ] || IFS= read -r -N "$2" content
  ((${#content} == $2)) || fail incomplete "$1"
  printf %s "$content" >"$side" || fail failed "$1"
}

stage_new() {
  make_parents "$1" "$2"
  beside "$1" "$2" new; new[$1]=$side; staged+=("$side")
  if [ -n "$small" ]; then receive_small "$1" "$4"; else (receive "$side" "$3" "$4") || fail failed "$1"; fi
}

# Keeps other toolyard processes out of a directory between the check and the rename, where flock exists.
lock() {
  command -v flock >/dev/null && [ -r "$2" ] || return 0
  eval "exec $((20 + $1))<\"\$2\"" && flock -w 5 $((20 + $1)) 2>/dev/null
  return 0
}

# Sums are what cksum prints: a CRC and a size.
check_staged() {
  local stored
  if [ -n "$small" ]; then
    IFS= read -r -d '' stored <"${new[$1]}"; [ "$stored" = "$content" ]
  else
    [[ $(exec cksum -- "${new[$1]}") == "$2 "* ]]
  fi || fail incomplete "$1"
}

check_unchanged() { [[ $(exec cksum -- "$2" 2>/dev/null) == "$3 "* ]] || fail changed "$1"; }

vacant() { [ ! -e "$2" ] && [ ! -L "$2" ] || fail changed "$1"; }

create() {
  vacant "$1" "$2"
  begin "$1"
  mv -- "${new[$1]}" "$2" || fail failed "$1"
  on_failure rm -f -- "$2"
}

remove() {
  [ -w "${2%/*}/" ] || fail read-only "$1"
  begin "$1"
  beside "$1" "$2" old
  mv -- "$2" "$side" || fail failed "$1"
  kept+=("$side")
  on_failure mv -- "$side" "$2"
}

rename() {
  vacant "$1" "$3"
  begin "$1"
  make_parents "$1" "$3"
  mv -- "$2" "$3" || { [ -e "$2" ] && rm -f -- "$3" 2>/dev/null; fail failed "$1"; }
  on_failure mv -- "$3" "$2"
}
