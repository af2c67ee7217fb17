# shellcheck shell=bash
# Ends a commit that needs a journal: steps 2 to 5 of the protocol in commit.sh, which says what the host sets and what
# is printed.

declare step step_count begun_count kind path source staged backup copy new_sum old_sum

# Checks what can have changed since the step was staged, or could not be checked before the steps ahead of it were made.
check_step() {
  case $kind in
    create | rename)
      exists "$path" && fail changed "$path"
      ;;
    replace | overwrite)
      # Comparing times starts no process, so the sum is taken again only if they give a reason to.
      [ ! "$path" -nt "$staged" ] || has_sum "$path" "$old_sum" || fail changed "$path"
      ;;
    remove)
      [ -w "${path%/*}/" ] || fail read-only "$path"
      [ -z "$old_sum" ] || has_sum "$path" "$old_sum" || fail changed "$path"
      ;;
  esac
}

# Copies the old content aside, and then writes the new content into the file itself.
apply_overwrite() {
  write_to_disk "$copy" bs=65536 <"$path" || return
  has_sum "$copy" "$old_sum" || fail changed "$path"
  # A power cut can tear this file, and a repair puts the copy back only if it finds that the step had begun.
  sync_journal
  # shellcheck disable=SC2034 # undo.sh reads it.
  step_being_overwritten=$step
  overwrite "$path" "$staged" "${new_sum#* }" || return
  sync_file "$path"
  # shellcheck disable=SC2034 # undo.sh reads it.
  step_being_overwritten=
}

# Gives the old file a second name to go back to, and then renames the new content over its first.
apply_replace() {
  ln -- "$path" "$backup" 2>/dev/null || cp -p -- "$path" "$backup" || return
  mv -f -- "$staged" "$path" 2>/dev/null && return
  # A file that is a mount point cannot be renamed over.
  rm -f -- "$backup"
  [ -e "$staged" ] && apply_overwrite
}

apply_rename() {
  mv -- "$source" "$path" && return
  # Between filesystems mv copies, and may leave part of the copy.
  exists "$source" && rm -f -- "$path" 2>/dev/null
  return 1
}

apply_step() {
  check_step
  note begun || fail failed "$path"
  begun_count=$((begun_count + 1))
  case $kind in
    create) mv -- "$staged" "$path" ;;
    replace) apply_replace ;;
    overwrite) apply_overwrite ;;
    remove) mv -- "$path" "$backup" ;;
    rename) apply_rename ;;
  esac || fail failed "$path"
}

with_every_step() {
  local action=$1 number
  for ((number = 0; number < step_count; number++)); do
    with_step "$number" "$action"
  done
}

# shellcheck disable=SC2034 # `fail` in commit.sh reads it.
journal_is_open=1
write_journals || fail failed
sync_journal
# commit.sh has staged a single step already.
((step_count == 1)) || with_every_step stage_step
ignore_signals
with_every_step apply_step
note final || fail failed
remove_scratch_files
succeed
