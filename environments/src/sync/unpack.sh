# Applies one transfer. The host defines `destination`, `manifest`, `size`, `incoming` (the new manifest's
# name in the archive) and `gone` (pairs of a size and a path) first, and sends the archive on stdin.
set -e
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
set -- ${gone[@]+"${gone[@]}"}
while (($#)); do
  # A file of another size is no longer the one that was sent.
  if [[ -f ./$2 && ! -L ./$2 ]] && (($(wc -c <"./$2") == $1)); then
    rm -f "./$2"
    rmdir -p -- "${2%/*}" 2>/dev/null || :
  fi
  shift 2
done
tar -xof "$archive"
mv -f -- "$incoming" "$manifest"
