# shellcheck shell=bash
# Repairs what a killed commit left in a folder, from its journal alone. See commit.sh for the protocol, and journal.sh
# for the format. The host sends lock.sh, steps.sh, journal.sh, undo.sh and this file as one script.
#
# THE HOST SETS
#
#   suspects        The folders to look in.
#   lock_seconds    How long to wait for one lock.
#
# IT PRINTS records (see `report` in steps.sh): those of undo.sh, and at most one of these for each folder.
#
#   undone          The commit had begun to change files, and has been taken back. The detail is its id.
#   finished        The commit had made every step, and only its scratch files were left. The detail is its id.
#   busy            The folder is locked, so its commit may be alive.
#   stuck           The journal at this path cannot be acted on, and stays. The detail says why.
#
# A journal is only a file in a project, and may have come with it from anywhere. So no field of it is ever evaluated,
# and a step is undone only in folders that hold a journal of the same commit.

declare lock_seconds private_folder found_journal begun_count undone_count step_count path source scratch_folder
declare -a suspects

# Each folder is repaired in a subshell, which this ends.
stop() {
  (($# == 0)) || report "$@"
  release_lock_files
  exit
}

lock_or_stop() {
  local folder=$1
  lock "$folder/" "$lock_seconds" || stop busy "$folder"
}

# Sets $fields to the fields of the commit's journal in a folder, and $first_folder to the folder that has the steps.
# Fails if the journal was cut short in its header.
read_journal() {
  local folder=$1 field
  local journal=$folder/.toolyard-$id.journal
  fields=()
  while IFS= read -r -d '' field; do
    fields+=("$field")
  done <"$journal"
  ((${#fields[@]} >= 4)) || return
  local format=${fields[0]} version=${fields[1]} written_in=${fields[2]}
  first_folder=${fields[3]}
  [ "$format $version" = 'toolyard-journal 1' ] || stop stuck "$journal" 'another version of toolyard wrote it'
  [ "$written_in" = "$folder" ] || stop stuck "$journal" 'its folder has been moved or copied'
}

# Succeeds if the folder holds a journal of the commit that is being repaired.
is_in_commit() {
  local folder=$1
  is_own_file "$folder/.toolyard-$id.journal"
}

# Takes the records that follow a journal's header.
load_records() {
  local word folder
  folders=("$first_folder")
  made_folders=()
  is_final=
  while (($# > 0)); do
    word=$1
    shift
    case $word in
      folder)
        folder=$1
        shift
        if [ "$folder" != "$first_folder" ] && is_in_commit "$folder"; then
          folders+=("$folder")
        fi
        ;;
      made)
        folder=$1
        shift
        made_folders+=("$folder")
        ;;
      step)
        (($# >= 6)) || return 0
        add_step "${@:1:6}"
        shift 6
        ;;
      begun) ((begun_count < step_count)) && begun_count=$((begun_count + 1)) ;;
      undone) undone_count=$((undone_count + 1)) ;;
      final) is_final=1 ;;
    esac
  done
}

# Drops a step that lies in a folder without a journal: somebody has removed that folder, or it never had one.
# shellcheck disable=SC2317,SC2329 # with_step calls it.
drop_step_outside_commit() {
  if is_in_commit "$scratch_folder" && { [ -z "$source" ] || is_in_commit "${source%/*}"; }; then
    [[ $scratch_folder == "${path%/*}" || $scratch_folder == "$private_folder" ]] && return
  fi
  # shellcheck disable=SC2034,SC2154 # with_step sets $step, and steps.sh reads the list.
  kinds[step]=dropped
  report left "$path"
}

# Finishes or undoes the commit whose whole journal is in $fields.
repair_commit() {
  local number
  load_records "${fields[@]:4}"
  trap '' HUP INT TERM PIPE
  if [ -n "$is_final" ]; then
    remove_scratch_files
    stop finished "$first_folder" "$id"
  fi
  for ((number = 0; number < begun_count - undone_count; number++)); do
    with_step "$number" drop_step_outside_commit
  done
  roll_back || stop stuck "$first_folder/.toolyard-$id.journal" 'a file could not be put back'
  remove_scratch_files
  release_lock_files
  remove_empty_folders "${made_folders[@]}"
  ((begun_count == 0)) || report undone "$first_folder" "$id"
}

# Without a journal nothing was displaced, and all that can be left is new content that was never put in place.
remove_staged_files() {
  local folder=$1 file
  for file in "$folder"/.toolyard-????????????????-*.new; do
    is_own_file "$file" && rm -f -- "$file"
  done
}

repair_folder() {
  local folder=$1
  lock_or_stop "$folder"
  if ! find_journal "$folder"; then
    remove_staged_files "$folder"
    stop
  fi
  id=${found_journal##*/.toolyard-}
  id=${id%.journal}
  if ! read_journal "$folder"; then
    # The commit died as it began to write this journal, before it had made any step.
    rm -f -- "$found_journal"
    remove_staged_files "$folder"
    stop
  fi
  # The first folder's lock is enough from here on, since no commit starts in a folder that holds a journal.
  if [ "$first_folder" != "$folder" ]; then
    [ ! -d "$first_folder/" ] || lock_or_stop "$first_folder"
    # Another repair may have held that lock, and done the work.
    is_in_commit "$folder" || stop
    is_in_commit "$first_folder" || stop stuck "$found_journal" 'the list of its steps is gone'
    read_journal "$first_folder" || stop stuck "$found_journal" 'the list of its steps is damaged'
  fi
  repair_commit
}

set -o noclobber
for suspect in "${suspects[@]}"; do
  [ ! -d "$suspect/" ] || (repair_folder "$suspect")
done
exit 0
