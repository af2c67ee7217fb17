# shellcheck shell=bash
# Stores each new content in a scratch file and checks it: step 3 of the protocol in commit.sh, which says what the host
# sets and has `fail`. A file that exists already is staged by replacement.sh. This file prints nothing by itself.
#
# The functions that have no arguments work on the current step, whose fields `with_step` in steps.sh provides.

declare id temp_dir input content kind path staged new_sum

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

stage_step() {
  case $kind in
    create) stage_new_file ;;
    replace | overwrite) stage_replacement ;;
  esac
}
