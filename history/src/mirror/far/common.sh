# shellcheck shell=bash disable=SC2034,SC2154
# What every script of the mirror starts with.
#
# The host sets:
#   project     the folder of the copy
#   id          the random name of the copy that the host expects there
#   generation  the number that `advance` stores
#
# A script prints fields, each ended by a NUL. A *listing* is a field with one record in `format` for each file. A
# record starts with two slashes, which no path holds, so a name may have newlines. Status 3 says that the expected
# copy is not there.
export TZ=UTC0
own=${project%/*}.state
format='//%f/%i/%s/%y/%z/%n'

end_field() {
  printf '\0'
}

enter() {
  local found
  read -r found 2>/dev/null <"$own/id"
  [[ $found = "$id" && ! -L $project ]] || exit 3
  cd -- "$project" || exit 3
}

# Marks the copy as newer than any earlier snapshot of it. The file is not truncated, so this works on a full disk.
advance() {
  printf '%020d\n' "$generation" 1<>"$own/generation" || exit 1
}

# Prints the file system's time, in seconds and as `format` gives it, and leaves a file with that time.
read_clock() {
  local file=$own/$1
  touch -- "$file" || exit 1
  stat -c '%Z/%z' -- "$file" || exit 1
  end_field
}

# Describes the given paths, and what lies up to `depth` levels below them.
describe() {
  local depth=$1
  shift
  find "$@" -maxdepth "$depth" -exec stat -c "$format" {} + 2>/dev/null
}

# Describes the given paths and all below them, but does not look into the folders that `pruned` matches.
describe_trees() {
  find "$@" -type d \( "${pruned[@]}" \) -prune -exec stat -c "$format" {} + \
    -o -exec stat -c "$format" {} + 2>/dev/null
}

# Prints three fields: a marker that changes when the copy is restored from a snapshot, which of the programs that the
# host can do without are there, and the clock.
introduce() {
  stat -c '%i/%z' -- "$own/id" || exit 1
  end_field
  type -P tar gzip || true
  end_field
  read_clock surveyed
}
