# shellcheck shell=bash
# Undoes the steps that a commit has begun, for the commit itself or for repair.sh. See commit.sh for the protocol.
#
# A step that was begun may not have been made, and an undo may be killed and run again. So each function looks at what
# is on the disk, and does nothing if its step has left no trace. None overwrites a file that somebody has changed since:
# it prints the record `left`, with the file's path and the name under which its old content is kept, if it had any.

declare step kind path source prefix staged backup copy new_sum old_sum

begun_count=0
undone_count=0
# A commit whose own overwrite failed knows that the file is torn, and need not work that out.
step_being_overwritten=

# Writes into the file itself. It truncates last, so that the old blocks are still there to go back to if the disk fills.
overwrite() {
  local file=$1 content_file=$2 size=$3
  cat <"$content_file" 1<>"$file" && dd if=/dev/null of="$file" bs=1 seek="$size" 2>/dev/null
}

# Keeps the old content under a name that no clean-up removes, and reports that the file was not put back.
leave_alone() {
  local old_content=$1
  mv -- "$old_content" "$prefix.kept" || return
  report left "$path" "$prefix.kept"
}

# Succeeds if `file` is what writing `over` into `under` leaves when it stops halfway: the start of the one, and then
# the rest of the other.
is_torn() {
  local file=$1 over=$2 under=$3
  local position file_size over_size
  command -v cmp >/dev/null && [ -f "$over" ] && [ -f "$under" ] || return 1
  read -r position _ < <(cmp -l "$file" "$over" 2>/dev/null)
  if [ -z "$position" ]; then
    file_size=$(wc -c <"$file")
    over_size=$(wc -c <"$over")
    position=$((1 + (file_size < over_size ? file_size : over_size)))
  fi
  [ "$(tail -c "+$position" <"$file" | cksum)" = "$(tail -c "+$position" <"$under" | cksum)" ]
}

# Succeeds if the file holds only what this commit, or an earlier undo of it, wrote there.
holds_own_writing() {
  [ "$step" = "$step_being_overwritten" ] && return
  [[ -f $path && ! -L $path ]] || return 1
  has_sum "$path" "$new_sum" || is_torn "$path" "$staged" "$copy" || is_torn "$path" "$copy" "$staged"
}

undo_overwrite() {
  # The file is not touched until its copy is whole.
  has_sum "$copy" "$old_sum" || return 0
  has_sum "$path" "$old_sum" && return
  if holds_own_writing; then
    overwrite "$path" "$copy" "${old_sum#* }"
  else
    leave_alone "$copy"
  fi
}

undo_replace() {
  if [ -e "$staged" ]; then
    # No rename happened, but the step may have gone on as an overwrite.
    undo_overwrite
  elif [ ! -e "$backup" ]; then
    return 0
  elif has_sum "$path" "$new_sum"; then
    mv -f -- "$backup" "$path"
  elif ! has_sum "$path" "$old_sum"; then
    leave_alone "$backup"
  fi
}

undo_create() {
  [ ! -e "$staged" ] && exists "$path" || return 0
  if has_sum "$path" "$new_sum"; then
    rm -f -- "$path"
  else
    report left "$path"
  fi
}

undo_remove() {
  exists "$backup" || return 0
  if exists "$path"; then
    leave_alone "$backup"
  else
    mv -- "$backup" "$path"
  fi
}

undo_rename() {
  exists "$path" || return 0
  if exists "$source"; then
    report left "$source" "$path"
  else
    mv -- "$path" "$source"
  fi
}

undo_step() {
  case $kind in
    create) undo_create ;;
    replace | overwrite) undo_replace ;;
    remove) undo_remove ;;
    rename) undo_rename ;;
  esac
}

# Stops at a step that cannot be undone, since the steps before it may depend on it. The journal then stays.
roll_back() {
  while ((undone_count < begun_count)); do
    with_step $((begun_count - undone_count - 1)) undo_step || return
    undone_count=$((undone_count + 1))
    note undone 2>/dev/null
  done
  return 0
}
