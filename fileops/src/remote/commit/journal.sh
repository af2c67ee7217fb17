# shellcheck shell=bash
# Writes a commit's journal. See commit.sh for the protocol. The host sets $id and $folders. This file prints nothing.
#
# THE STORED FORMAT, VERSION 1 (journal-v1.sample is one)
#
# Every folder of the commit gets a file `.toolyard-ID.journal`, so that the commit is found from any of its files. The
# file is a series of fields, each ended by a NUL. It starts with four:
#
#   toolyard-journal  1  THIS-FOLDER  FIRST-FOLDER
#
# In all folders but the first, that is the whole file. In the first, these records follow:
#
#   folder PATH       One for each folder of the commit.
#   made PATH         One for each folder that the commit made.
#   step KIND PATH SOURCE SCRATCH-FOLDER NEW-SUM OLD-SUM
#                     One for each step, with the arguments of add_step.
#   begun             Appended before each step is made.
#   undone            Appended after each step is undone, so that an undo that was killed goes on where it stopped.
#   final             Appended when every step has been made.

declare id step_count kind path source scratch_folder new_sum old_sum
declare -a folders made_folders

print_header() {
  local folder=$1
  printf '%s\0' toolyard-journal 1 "$folder" "${folders[0]}"
}

print_step() {
  printf '%s\0' step "$kind" "$path" "$source" "$scratch_folder" "$new_sum" "$old_sum"
}

print_plan() {
  local folder step
  print_header "${folders[0]}" || return
  for folder in "${folders[@]}"; do
    printf '%s\0' folder "$folder" || return
  done
  for folder in "${made_folders[@]}"; do
    printf '%s\0' made "$folder" || return
  done
  for ((step = 0; step < step_count; step++)); do
    with_step "$step" print_step || return
  done
}

# The first folder's journal is written first and removed last, so that the others never point to nothing.
write_journals() {
  local folder
  print_plan >"${folders[0]}/.toolyard-$id.journal" || return
  for folder in "${folders[@]:1}"; do
    print_header "$folder" >"$folder/.toolyard-$id.journal" || return
  done
}

# Appends one of the words `begun`, `undone` and `final` to the journal.
note() {
  local word=$1
  printf '%s\0' "$word" >>"${folders[0]}/.toolyard-$id.journal"
}

sync_journal() {
  sync_file "${folders[0]}/.toolyard-$id.journal"
}

# Removes the scratch files, and then the journals from the last folder to the first.
remove_scratch_files() {
  local folder files=() journals=()
  for folder in "${folders[@]}"; do
    files+=("$folder/.toolyard-$id"-*.{new,old,copy})
    journals=("$folder/.toolyard-$id.journal" "${journals[@]}")
  done
  rm -f -- "${files[@]}" "${journals[@]}"
}
