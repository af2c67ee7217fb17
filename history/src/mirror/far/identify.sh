# shellcheck shell=bash disable=SC2154
# Prints one field: the id of the copy, or nothing if there is no copy.
#
# The host sets:
#   host_path  the project's path on the host, if the sandbox is nobody's own machine, and otherwise nothing
cat -- "$own/id" 2>/dev/null
end_field

# With a link at the host's path, a command that uses that path reaches the copy too.
if [[ -n $host_path && ! -e $host_path && ! -L $host_path ]]; then
  { mkdir -p -- "${host_path%/*}/" && ln -s -- "$project" "$host_path"; } 2>/dev/null || true
fi
