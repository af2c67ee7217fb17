# shellcheck shell=bash
# Changes all the files of an edit, or none of them.
#
# THE PROTOCOL
#
# The host has already read the files and worked out a list of steps (steps.sh). This script then does the following.
#
#   1. Lock     It makes any missing folders, and locks every folder that the edit touches (lock.sh). It holds the
#               locks to its end. If it cannot have one in time it refuses, and never writes without it.
#   2. Journal  It writes the list of steps to a journal beside the files (journal.sh).
#   3. Stage    It stores each new content in a scratch file beside its file. It checks that the content arrived whole,
#               and that a file which is to be replaced still holds what the host read. No file of the user's has been
#               touched so far (stage.sh).
#   4. Apply    It makes the steps in order, ignoring signals. Just before each, it checks that a new name is still
#               vacant or that the old file is unchanged, and notes in the journal that the step has begun. It keeps
#               whatever the step displaces under a scratch name (apply.sh).
#   5. Finish   It notes `final` in the journal. That note is the moment at which the edit has happened. It then
#               removes the scratch files, and the journal last.
#
# If anything fails before `final`, the steps that were begun are undone, last first (undo.sh). If the script is killed,
# its locks go and its journal stays. So a journal in a folder that can be locked belongs to a dead commit, and whichever
# toolyard finds it runs the same undo from it (repair.sh). Every fetch looks for such a journal (../probe.sh), and so
# does step 1.
#
# One rename is atomic by itself. A commit of a single new or replaced file therefore skips the journal, and ends at the
# bottom of this file. Bash parses as it goes, so that commonest edit does not pay for the files that follow.
#
# The host joins these into one script: lock.sh, steps.sh, a call of add_step for each step, replacement.sh,
# stage.sh, this file, journal.sh, undo.sh and apply.sh. For one new file it leaves out replacement.sh and the last three.
#
# THE HOST SETS
#
#   id              Sixteen hex digits that are in the name of every scratch file of this commit.
#   folders         The folders that will hold scratch files, sorted so that two commits lock them in the same order.
#   temp_dir        The temporary directory.
#   private_folder  A folder in it, for the scratch files of a file whose own folder cannot be written.
#   lock_seconds    How long to wait for one lock.
#   input           How the new contents arrive: `inline` is one short text in $content, `short` is one short text on
#                   stdin, `stream` is one content of any kind on stdin, and `joined` is several on stdin, in order.
#
# IT PRINTS records (see `report` in steps.sh): `made` for each new folder, any that undo.sh prints, and last a verdict.
#
#   done            Every step was made.
#   changed         The file is not what the host read.
#   busy            The lock could not be had in time.
#   abandoned       The folder holds the journal of a dead commit, which has to be repaired first.
#   read-only       The file or its folder may not be written.
#   incomplete      The new content did not arrive whole.
#   interrupted     A signal came before step 4.
#   failed          A command failed, and said why on stderr.
#   stranded        A step failed and so did the undo. Only after this verdict, or none, can a file have changed.
#
# THE HOST THEN
#
# After `changed` it reads the files and plans again, and after `abandoned` it repairs the folder and does the same
# (engine/edit.rs). With no verdict, it runs the repair itself to learn whether the edit happened (run.rs). Any other
# verdict but `done` becomes an error.

declare id lock_seconds input private_folder step_count kind path staged
declare -a folders

made_folders=()
journal_is_open=
# The process id of the last cp that was started in the background.
copier=
# With this, `>` never writes through a file or a link that somebody has put under a scratch name.
set -o noclobber

ignore_signals() {
  trap '' HUP INT TERM PIPE
}

# Takes back whatever has been done, prints the verdict and exits.
fail() {
  local verdict=$1 culprit=$2
  ignore_signals
  # A cp that is still running could make a scratch file again after it has been removed.
  [ -z "$copier" ] || wait "$copier" 2>/dev/null
  if [ -z "$journal_is_open" ]; then
    rm -f -- "${folders[0]}/.toolyard-$id"-*
  elif roll_back; then
    remove_scratch_files
  else
    verdict=stranded
  fi
  release_lock_files
  remove_empty_folders "${made_folders[@]}"
  report "$verdict" "$culprit"
  exit 1
}

succeed() {
  release_lock_files
  report 'done'
  exit 0
}

# Makes a folder and its missing parents, and lists them in made_folders with every folder before its parent.
make_folder() {
  local folder=$1
  local parent=$folder missing=()
  if [ "$folder" = "$private_folder" ]; then
    [ -d "$folder" ] || mkdir -m 700 -- "$folder"
    if [[ ! -O $folder || -L $folder ]]; then
      echo "$folder is not a folder of this user's." >&2
      fail failed
    fi
    return
  fi
  [ -d "$folder/" ] && return
  while [ ! -e "$parent/" ] && [ ! -e "$parent" ]; do
    missing+=("$parent")
    report made "$parent"
    parent=${parent%/*}
  done
  made_folders=("${missing[@]}" "${made_folders[@]}")
  mkdir -p -- "$folder" || fail failed
}

lock_or_fail() {
  local place=$1
  lock "$place" "$lock_seconds"
  case $? in
    0) ;;
    1) fail busy "$place" ;;
    *) fail failed ;;
  esac
}

lock_folders() {
  local folder
  for folder in "${folders[@]}"; do
    make_folder "$folder"
    lock_or_fail "$folder/"
    if find_journal "$folder"; then
      fail abandoned "$folder"
    fi
  done
}

# Ends the commit if its only step can be made by one rename.
finish_by_one_rename() {
  case $kind in
    create)
      exists "$path" && fail changed "$path"
      ignore_signals
      mv -- "$staged" "$path" || fail failed "$path"
      succeed
      ;;
    replace)
      ignore_signals
      mv -f -- "$staged" "$path" 2>/dev/null && succeed
      # An mv that was killed after its rename has done its work.
      [ -e "$staged" ] || succeed
      # A file that is a mount point cannot be renamed over.
      switch_to_overwrite
      ;;
  esac
}

trap 'fail interrupted' HUP INT TERM PIPE
# Passing a limit on file size is then an error like a full disk, and kills nothing.
trap '' XFSZ

[ "$input" != joined ] || spool_input
lock_folders
# A single step is staged before any journal is written, because it may turn out to need none. Otherwise the script goes
# on at the bottom of apply.sh.
if ((step_count == 1)); then
  with_step 0 stage_step
  with_step 0 finish_by_one_rename
fi
