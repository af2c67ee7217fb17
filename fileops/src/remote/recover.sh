# Follows commit.sh, to tidy up after a run of it that was killed. The host lists the steps again, last first.
# It prints `undone` if that run had begun to change files and they are all as they were again.

trap - HUP INT TERM PIPE
begun=0 stranded=

# The run may have outlived its connection, and then it holds the lock. Without flock nobody can tell.
take_over() {
  local line
  if [ -e "$journal" ]; then
    command -v flock >/dev/null && exec 19<"${journal%/*}/" && flock -w 5 19 || exit 1
  fi
  [ -e "$journal" ] || return 0
  while read -r line; do [ "$line" = step ] && ((++begun)) || exit 1; done <"$journal"
  hold_signals
  echo undoing >>"$journal" || exit 1
}

is_there() { [ -e "$1" ] || [ -L "$1" ]; }

has_sum() { [[ $(cksum -- "$1" 2>/dev/null) == "$2 "* ]]; }

# $3 and $4 are the sums of the new content and the old.
undo_replace() {
  beside "$1" "$2" new; staged+=("$side" "$side~")
  beside "$1" "$2" old; kept+=("$side")
  if (($1 < begun)) && [ -e "$side" ] && has_sum "$2" "$3"; then mv -f -- "$side" "$2" || stranded=1; fi
  beside "$1" "$2" copy; kept+=("$side")
  if (($1 < begun)) && has_sum "$side" "$4"; then overwrite "$side" "$2" "${4#* }" || stranded=1; fi
}

undo_create() {
  beside "$1" "$2" new; staged+=("$side")
  if (($1 < begun)) && [ ! -e "$side" ] && has_sum "$2" "$3"; then rm -f -- "$2" || stranded=1; fi
}

undo_remove() {
  beside "$1" "$2" old; kept+=("$side")
  if (($1 < begun)) && is_there "$side"; then ! is_there "$2" && mv -- "$side" "$2" || stranded=1; fi
}

undo_rename() {
  (($1 < begun)) && is_there "$3" || return 0
  ! is_there "$2" && mv -- "$3" "$2" || stranded=1
}

tidy() {
  sweep "${staged[@]}" "$spare/.toolyard-$id.spool"
  [ -z "$stranded" ] || exit 1
  sweep "${kept[@]}" "$journal"
  ((begun == 0)) || echo undone
}
