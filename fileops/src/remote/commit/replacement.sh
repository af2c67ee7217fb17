# shellcheck shell=bash
# Stages new content for a file that exists, for stage.sh. The content is synced to the disk and gets the attributes of
# that file. commit.sh says what the host sets, and has `fail` and $copier. This file prints nothing by itself.

declare input content kind path prefix staged new_sum old_sum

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
