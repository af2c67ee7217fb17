# Follows commit.sh, for the steps that give a file new content.

# $5 is the file's count of hard links. Only GNU cp can give a file another's mode, owner and extended
# attributes without copying it. It runs in the background, until settle_attributes.
stage_replacement() {
  beside "$1" "$2" new; new[$1]=$side; staged+=("$side")
  [ -e "$2" ] || fail changed "$1"
  [ -w "$2" ] || fail read-only "$1"
  [ -n "$received" ] || (umask 077; receive "$side" "$3" "$4") || fail failed "$1"
  if [ "$5" -gt 1 ] || [ ! -w "${2%/*}/" ]; then in_place[$1]=1; return; fi
  cp --attributes-only --preserve=all --no-preserve=timestamps,links -- "$2" "$side" 2>/dev/null &
  copier=$!
}

owner_of() { set -f; set -- $(ls -ldn -- "$1"); echo "$3:$4"; }

has_attributes_of() {
  if ! wait "$copier"; then
    staged+=("$2~")
    { cp -p -- "$1" "$2~" && cat <"$2" >|"$2~" && mv -f -- "$2~" "$2"; } 2>/dev/null || { rm -f -- "$2~"; return 1; }
  fi
  { [ -O "$1" ] && [ -G "$1" ] && [ -O "$2" ] && [ -G "$2" ]; } || [ "$(owner_of "$1")" = "$(owner_of "$2")" ]
}

settle_attributes() {
  [ -z "$copier" ] || has_attributes_of "$2" "${new[$1]}" || in_place[$1]=1
  copier=
}

check_replacement() {
  local sums=$(exec cksum -- "${new[$1]}" "$2" 2>/dev/null)
  [[ $sums == "$3 "* ]] || fail incomplete "$1"
  [[ $sums == *$'\n'"$4 "* && ! -L $2 ]] || fail changed "$1"
}

# Truncates last, so that the old blocks are still there to go back to if the disk fills.
overwrite() { cat <"$1" 1<>"$2" && dd if=/dev/null of="$2" bs=1 seek="$3" 2>/dev/null; }

# $3 and $4 are the new size and the old.
replace() {
  begin "$1"
  beside "$1" "$2" old
  if [ -z "${in_place[$1]}" ]; then
    if [ "$steps" -gt 1 ]; then
      kept+=("$side")
      ln -- "$2" "$side" 2>/dev/null || cp -p -- "$2" "$side" || fail failed "$1"
    fi
    if mv -f -- "${new[$1]}" "$2" 2>/dev/null; then
      [ "$steps" = 1 ] || on_failure mv -f -- "$side" "$2"
      return
    fi
    # A file that is a mount point cannot be renamed over.
    sweep "$side"
  fi
  [ "$steps" -gt 1 ] || begin "$1" in-place
  beside "$1" "$2" copy
  kept+=("$side") leftovers+=("${new[$1]}")
  (umask 077; exec cat <"$2" >"$side") || fail failed "$1"
  on_failure overwrite "$side" "$2" "$4"
  overwrite "${new[$1]}" "$2" "$3" || fail failed "$1"
}
