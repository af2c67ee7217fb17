# shellcheck shell=bash
# Stores each new content in a scratch file and checks it: step 3 of the protocol in commit.sh, which says what the host
# sets and has `fail`. This file prints nothing by itself.
#
# The functions that have no arguments work on the current step, whose fields `with_step` in steps.sh provides.

declare id temp_dir input content kind path prefix staged new_sum old_sum

# The process id of the last cp that was started in the background.
copier=

# Contents that arrive joined are stored in a file, since only a file can be read in exact pieces. The file loses its
# name at once, so that no crash leaves it behind, and becomes stdin.
spool_input() {
  local spool=$temp_dir/.toolyard-$id-spool.new
  (umask 077 && : >"$spool") || fail failed
  # shellcheck disable=SC2094 # One descriptor fills the file, and the other reads it afterwards.
  exec 8>>"$spool" 9<"$spool"
  rm -f -- "$spool"
  cat >&8 || fail failed
  exec <&9 8>&- 9<&-
}

# Copies stdin to a new private file, and waits until the disk has it. Further arguments go to dd. A dd that lacks these
# options fails before it reads anything, and the copy is then made without the wait.
write_to_disk() {
  local file=$1
  shift
  (umask 077 && exec dd "$@" conv=fsync status=none >"$file") && return
  [[ -f $file && ! -s $file ]] || return
  dd "$@" >|"$file" 2>/dev/null
}

# Waits until the disk has a file that is already written, where dd can.
# That takes about 1 ms on a virtual ext4 disk. Folders and the journal's notes of progress are not synced, since each
# would cost another program and another wait, so a power cut can take back an edit that was reported as done.
sync_file() {
  local file=$1
  dd if=/dev/null of="$file" conv=notrunc,fsync 2>/dev/null
  return 0
}

# Bash stores and checks a short text itself, which is quicker than starting cat and cksum.
stage_short_file() {
  local size=${new_sum#* } stored
  [ "$input" = inline ] || IFS= read -r -N "$size" content
  ((${#content} == size)) || fail incomplete "$path"
  printf %s "$content" >"$staged" || fail failed "$path"
  IFS= read -r -d '' stored <"$staged"
  [ "$stored" = "$content" ] || fail incomplete "$path"
}

print_new_content() {
  local size=${new_sum#* }
  if [ "$input" != joined ]; then
    cat
  elif ((size > 0)); then
    dd bs="$size" count=1 2>/dev/null
  fi
}

# A new file displaces nothing that a power cut could lose, so it is not synced.
stage_new_file() {
  # An older bash lacks `read -N`, or reads a byte at a time.
  if [ "$input" = inline ] || { [ "$input" = short ] && ((BASH_VERSINFO[0] >= 5)); }; then
    stage_short_file
    return
  fi
  print_new_content >"$staged" || fail failed "$path"
  has_sum "$staged" "$new_sum" || fail incomplete "$path"
}

# Stores new content for an existing file. It is private until it has that file's mode, and it is synced so that a power
# cut after the rename cannot leave an empty file.
receive_replacement() {
  local size=${new_sum#* }
  if [ "$input" = inline ]; then
    (umask 077 && printf %s "$content" >"$staged" && sync_file "$staged")
  elif [ "$input" = joined ] && ((size > 0)); then
    write_to_disk "$staged" bs="$size" count=1
  elif [ "$input" = joined ]; then
    write_to_disk "$staged" if=/dev/null
  else
    write_to_disk "$staged" bs=65536
  fi
}

owner_of() {
  local file=$1 listing user group
  listing=$(ls -ldn -- "$file")
  read -r _ _ user group _ <<<"$listing"
  echo "$user:$group"
}

# Any cp can copy a whole file with its mode and owner. That copy then takes the new content, and the staged file's name.
copy_attributes_portably() {
  local twin=$prefix-twin.new
  if cp -p -- "$path" "$twin" && cat <"$staged" >|"$twin" && mv -f -- "$twin" "$staged"; then
    sync_file "$staged"
  else
    rm -f -- "$twin"
    return 1
  fi
}

# Succeeds if the staged file has come to look like the file that it replaces. The process `copier` is a cp that gives
# it the mode, owner and extended attributes, which only GNU cp can do without copying the content.
has_same_attributes() {
  wait "$copier" || copy_attributes_portably 2>/dev/null || return
  # Files that both belong to this user and group need no ls to compare them.
  [[ -O $path && -G $path && -O $staged && -G $staged ]] && return
  [ "$(owner_of "$path")" = "$(owner_of "$staged")" ]
}

stage_replacement() {
  local sums
  [ -e "$path" ] || fail changed "$path"
  [ -w "$path" ] || fail read-only "$path"
  receive_replacement || fail failed "$path"
  if [ "$kind" = replace ]; then
    cp --attributes-only --preserve=all --no-preserve=timestamps,links -- "$path" "$staged" 2>/dev/null &
    copier=$!
  else
    # Another name of this file may lie in a folder that is not locked.
    lock_or_fail "$path"
  fi
  sums=$(exec cksum -- "$staged" "$path" 2>/dev/null)
  [[ $sums == "$new_sum "* ]] || fail incomplete "$path"
  [[ $sums == *$'\n'"$old_sum "* && ! -L $path ]] || fail changed "$path"
  if [ "$kind" = replace ] && ! has_same_attributes; then
    switch_to_overwrite
  fi
}

stage_step() {
  case $kind in
    create) stage_new_file ;;
    replace | overwrite) stage_replacement ;;
  esac
}
