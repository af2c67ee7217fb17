# shellcheck shell=bash
# Reports what the far end already has of the host's folders.
#
# The host sets:
#   destination  the folder that they are copied into
#   manifest     the name, in that folder, of the list of files that this host has sent
#   candidates   for each folder that has the same path at both ends, its inode on the host and then its name
#
# It prints `NAME/` for each candidate that is the host's very folder, then a NUL, then the manifest if there is one.
declare destination manifest
declare -a candidates

report_if_shared() {
  local host_inode=$1 name=$2 listing inode
  # POSIX has no other way to get an inode.
  listing=$(ls -diL "$destination/$name") || return
  read -r inode _ <<<"$listing"
  if [ "$inode" = "$host_inode" ]; then
    printf '%s/' "$name"
  fi
}

for ((index = 0; index < ${#candidates[@]}; index += 2)); do
  report_if_shared "${candidates[index]}" "${candidates[index + 1]}"
done
printf '\0'
if [ -e "$destination/$manifest" ]; then
  cat "$destination/$manifest"
fi
