# shellcheck shell=bash
# Applies one transfer of the host's folders. The tar archive arrives on stdin.
#
# The host sets:
#   destination  the folder to unpack into
#   size         the length of the archive in bytes
#   manifest     the name, in that folder, of the list of files that this host has sent
#   incoming     the name that the new list has in the archive
#   gone         for each file to delete, the size that it was sent with and then its path
#
# It prints nothing, and exits with 0 only if all was applied. The list is replaced last, so after a failure the host
# plans the same transfer again.
declare destination size manifest incoming
declare -a gone
set -e

# A file of another size is no longer the one that was sent, so it stays.
delete_if_unchanged() {
  local sent_size=$1 path=$2
  if [[ -f ./$path && ! -L ./$path ]] && (($(wc -c <"./$path") == sent_size)); then
    rm -f "./$path"
    rmdir -p -- "${path%/*}" 2>/dev/null || true
  fi
}

mkdir -p -- "$destination"
cd -- "$destination"
archive=$(mktemp .sync-XXXXXXXX)
trap 'rm -f -- "$archive" "$incoming"' EXIT
cat >"$archive"
if (($(wc -c <"$archive") != size)); then
  echo 'the archive arrived incomplete' >&2
  exit 1
fi

# Deletions come first, since a folder may take the place of a file.
for ((index = 0; index < ${#gone[@]}; index += 2)); do
  delete_if_unchanged "${gone[index]}" "${gone[index + 1]}"
done
tar -xof "$archive"
mv -f -- "$incoming" "$manifest"
