# Each record is a letter, a text and a NUL.
shopt -s nullglob dotglob
rule() {
  [ -f "$2" ] && [ -r "$2" ] || return 0
  IFS= read -r -d '' -n 1048576 text <"$2"
  printf '%s%s\0' "$1" "$text"
}
rules() {
  printf 'D%s\0' "$1"
  rule 0 "$1/.rgignore"
  rule 1 "$1/.ignore"
  rule 2 "$1/.gitignore"
  git=$1/.git
  [ -e "$git" ] || return 0
  printf 'G\0'
  # A linked worktree shares its main repository's excludes.
  if [ -f "$git" ] && read -r _ git <"$git" && [ -f "$git/commondir" ] && read -r common <"$git/commondir"; then
    case $common in /*) git=$common ;; *) git=$git/$common ;; esac
  fi
  rule 3 "$git/info/exclude"
}
list() {
  rules "$1"
  [ -r "$1/" ] && [ -x "$1/" ] || printf 'U\0'
  for entry in "$1"/*; do
    if [ -L "$entry" ]; then
      continue
    elif [ -f "$entry" ]; then
      printf 'f%s\0' "${entry##*/}"
    elif [ -d "$entry" ]; then
      printf 'd%s\0' "${entry##*/}"
    fi
  done
}
