# shellcheck shell=bash disable=SC2154
# Defines the functions that send parts of the copy to the host, which appends its calls of them.
#
# The host sets:
#   boundary  a random word, which follows each part
enter
advance
printf %s "$boundary" 1<>"$own/boundary" || exit 1

# One `cat` sends them all. A file that cannot be read gives an empty part, which the host knows by its length.
send_files() {
  local path parts=()
  for path; do
    parts+=("$path" "$own/boundary")
  done
  cat -- "${parts[@]}" 2>/dev/null || true
}

send_piece() {
  local path=$1 offset=$2 length=$3
  tail -c "+$((offset + 1))" -- "$path" 2>/dev/null | head -c "$length"
  printf %s "$boundary"
}

send_links() {
  local path
  for path; do
    readlink -- "$path"
    printf %s "$boundary"
  done
}

# A path that a listing lacks may only be in a folder that cannot be entered. The part is `gone` if it is not.
confirm_gone() {
  local path folder
  for path; do
    folder=${path%/*}
    while [[ ! -e $folder && $folder = */* ]]; do
      folder=${folder%/*}
    done
    if [[ ! -e $path && ! -L $path ]] && [[ -x $folder || ! -d $folder ]]; then
      printf gone
    fi
    printf %s "$boundary"
  done
}
