# shellcheck shell=bash
# The list of a commit's steps, and the small functions that commit.sh and repair.sh share. See commit.sh for the
# protocol. The host sets $id. This file prints nothing by itself.

declare id

step_count=0
kinds=() paths=() sources=() scratch_folders=() new_sums=() old_sums=()

# Adds a step to the list. Every path has its links resolved. A sum is a CRC and a size, as cksum prints them.
#
#   create      Puts new content at `path`, which is vacant.
#   replace     Renames new content over `path`.
#   overwrite   Writes new content into `path` itself, because a rename would lose something or is not possible.
#   remove      Removes `path`. It has an `old_sum` only if the host has read the file.
#   rename      Renames `source` to `path`, which is vacant.
add_step() {
  local kind=$1 path=$2 source=$3 scratch_folder=$4 new_sum=$5 old_sum=$6
  kinds+=("$kind")
  paths+=("$path")
  sources+=("$source")
  scratch_folders+=("$scratch_folder")
  new_sums+=("$new_sum")
  old_sums+=("$old_sum")
  step_count=$((step_count + 1))
}

# Calls a function with the fields of one step, and the names of its scratch files, as variables that it can read.
#
#   staged      The new content, until it is put in place.
#   backup      The displaced file itself, under a second name.
#   copy        A copy of the old content of a file that is overwritten.
# shellcheck disable=SC2034 # The function that is called reads these variables.
with_step() {
  local step=$1 action=$2
  local kind=${kinds[step]} path=${paths[step]} source=${sources[step]} scratch_folder=${scratch_folders[step]}
  local new_sum=${new_sums[step]} old_sum=${old_sums[step]}
  local prefix=$scratch_folder/.toolyard-$id-$step
  local staged=$prefix.new backup=$prefix.old copy=$prefix.copy
  "$action"
}

# Makes the current step, a `replace`, an `overwrite`.
switch_to_overwrite() {
  kinds[step]=overwrite
}

# Prints one record for the host: a word, a path and a detail, each ended by a NUL. The last two may be empty.
report() {
  local word=$1 path=$2 detail=$3
  printf '%s\0' "$word" "$path" "$detail"
}

# Succeeds if the name is taken, even by a link that leads nowhere.
exists() {
  local path=$1
  [ -e "$path" ] || [ -L "$path" ]
}

has_sum() {
  local file=$1 sum=$2
  [[ -f $file && ! -L $file && $(exec cksum -- "$file" 2>/dev/null) == "$sum "* ]]
}

# Succeeds if a file is a regular one of this user's. No other file is believed to be a journal.
is_own_file() {
  local file=$1
  [[ -f $file && -O $file && ! -L $file ]]
}

# Succeeds if the folder holds a journal, and sets $found_journal to its path.
find_journal() {
  local folder=$1
  for found_journal in "$folder"/.toolyard-????????????????.journal; do
    is_own_file "$found_journal" && return
  done
  return 1
}

remove_empty_folders() {
  (($# == 0)) || rmdir -- "$@" 2>/dev/null
}
