# shellcheck shell=bash disable=SC2154
# Receives an upload a piece at a time, and puts it in place after the last. `upload.rs` is the other side.
#
# Besides what `locate.sh` needs, the host defines:
#   mode      the permissions of a file in octal, or nothing
#   number    the number of this piece, from 0
#   offset    how many bytes came before this piece
#   length    how many bytes this piece has. They are on stdin
#   is_last   true or false
#
# Nothing is printed on success. A failure removes what was staged, and says why on stderr.
NO_TAR=3
# How many entries one `mv` takes, which keeps it well under the limit on arguments.
MOVE_BATCH=256

fail() {
  local about=$1 reason=$2
  echo "$about: $reason" >&2
  exit 1
}

make_parent() {
  local ancestor=$parent
  [ -d "$parent/" ] && return
  # The mkdir of uutils does not say so if a file is in the way further up.
  while [[ ! -e $ancestor && $ancestor == */* ]]; do
    ancestor=${ancestor%/*}
  done
  [[ -e $ancestor && ! -d $ancestor ]] && fail "$path" 'Not a directory'
  mkdir -p -- "$parent" || exit 1
}

begin_file() {
  [[ -d $target || $target = */ ]] && fail "$path" 'Is a directory'
  [ -L "$target" ] && fail "$path" 'Too many levels of symbolic links'
  if [ -e "$target" ]; then
    [ -f "$target" ] || fail "$path" 'It is not a regular file, so it was not replaced'
    # A rename would succeed where the file's own permissions forbid writing.
    [ -w "$target" ] || fail "$path" 'Permission denied'
  fi
  make_parent
  [[ -w $parent/ && -x $parent/ ]] || fail "$path" 'Permission denied'
  # The file stays private until it has the permissions that are meant for it.
  if [[ -n $mode || -e $target ]]; then
    umask 077
  fi
}

begin_folder() {
  type -P tar >/dev/null || exit "$NO_TAR"
  [[ -e $target && ! -d $target ]] && fail "$path" 'Not a directory'
  make_parent
  mkdir -m 700 -- "$staging" || exit 1
}

# Appends stdin to a file, and checks that the file then has the given size.
receive() {
  local file=$1 size=$2
  cat >>"$file" || exit 1
  (($(wc -c <"$file") == size)) || fail "$path" 'A part of the upload is missing'
}

finish_file() {
  local old_mode owner
  if [ -e "$target" ]; then
    read -r old_mode owner < <(stat -c '%a %u:%g' -- "$target" 2>/dev/null || stat -f '%Lp %u:%g' -- "$target")
    mode=${mode:-$old_mode}
    [ -O "$target" ] || chown -- "$owner" "$staging" 2>/dev/null
  fi
  [ -z "$mode" ] || chmod -- "$mode" "$staging" || exit 1
  [ -d "$target" ] && fail "$path" 'Is a directory'
  mv -f -- "$staging" "$target" || exit 1
}

# Each piece is removed once it has been read, so that the folder never takes twice its room.
print_pieces() {
  local piece
  for ((piece = 0; piece <= number; piece++)); do
    cat -- "$staging/$piece" || return
    rm -f -- "$staging/$piece"
  done
}

# Fails if a file would take the place of a folder or the reverse, or if a folder may not be written.
check_merge() {
  local from=$1 to=$2 entry existing
  [ -w "$to/" ] || fail "$to" 'Permission denied'
  for entry in "$from"/*; do
    existing=$to/${entry##*/}
    if [[ ! -d $entry || -L $entry ]]; then
      [[ -d $existing && ! -L $existing ]] && fail "$existing" 'Is a directory'
    elif [ -d "$existing" ]; then
      check_merge "$entry" "$existing"
    elif [[ -e $existing || -L $existing ]]; then
      fail "$existing" 'Not a directory'
    fi
  done
}

# Moving a folder to another parent takes the right to write to it.
move_folder() {
  local from=$1 to=$2
  if [ -w "$from" ]; then
    mv -- "$from" "$to" || exit 1
  else
    { chmod u+w -- "$from" && mv -- "$from" "$to" && chmod u-w -- "$to"; } || exit 1
  fi
}

merge() {
  local from=$1 to=$2 entry batch=()
  [ -w "$from" ] || chmod u+w -- "$from"
  for entry in "$from"/*; do
    if [[ ! -d $entry || -L $entry ]]; then
      batch+=("$entry")
    elif [ -d "$to/${entry##*/}" ]; then
      merge "$entry" "$to/${entry##*/}"
    else
      move_folder "$entry" "$to/${entry##*/}"
    fi
    if ((${#batch[@]} == MOVE_BATCH)); then
      mv -f -- "${batch[@]}" "$to/" || exit 1
      batch=()
    fi
  done
  ((${#batch[@]} == 0)) || mv -f -- "${batch[@]}" "$to/" || exit 1
}

finish_folder() {
  local tree=$staging/tree
  unset TAR_OPTIONS
  shopt -s dotglob nullglob
  mkdir -- "$tree" || exit 1
  # The flags keep the modes, and give every file to the user who uploads it.
  print_pieces | (cd -- "$tree" && tar -xpof -) || fail "$path" 'The archive is malformed'
  if [ -d "$target/" ]; then
    check_merge "$tree" "$target"
    merge "$tree" "$target"
  else
    move_folder "$tree" "$target"
  fi
  rm -rf -- "$staging"
}

trap discard EXIT
locate_staging
if ((number == 0)); then
  "begin_$kind"
fi
if [ "$kind" = file ]; then
  receive "$staging" $((offset + length))
else
  receive "$staging/$number" "$length"
fi
if $is_last; then
  "finish_$kind"
fi
trap - EXIT
