# shellcheck shell=bash disable=SC2154
# Lists what has changed in the copy, with one pass over it.
#
# The host sets:
#   since   a time in seconds that lies before every change that it has not seen
#   pruned  tests of `find` that match the folders to leave out
#
# It prints these fields: the marker; the programs found; the clock; the generation; `some` or `all`; a listing.
# A change is known by the time of the file's last change of status, which no program can set back.
enter
introduce
read -r found_generation <"$own/generation"
printf '%s\0' "$found_generation"

if touch -d "@$since" -- "$own/since" 2>/dev/null && find . -maxdepth 0 -cnewer "$own/since" >/dev/null 2>&1; then
  printf 'some\0'
  find . -type d \( "${pruned[@]}" \) -prune -o -cnewer "$own/since" -exec stat -c "$format" {} + 2>/dev/null
else
  # The `find` of BusyBox cannot compare that time, so the host does.
  printf 'all\0'
  describe_trees .
fi
end_field
