# shellcheck shell=bash
# Takes the folders to try, best first, and sets `folder` to the first that is this user's own and can be written to.
# A missing one is created. If none will do, the script exits with the reason on stderr. The umask stays at 077.
choose_private_folder() {
  umask 077
  for folder; do
    [ -d "$folder" ] || mkdir -p "$folder" 2>/dev/null
    if [[ -O $folder && -w $folder && ! -L $folder ]]; then
      return
    fi
  done
  echo 'neither the home nor the temporary directory is writable' >&2
  exit 1
}
