# shellcheck shell=bash disable=SC2154,SC2317
# Unpacks the received archive beside the copy, and then moves its files into place, so none is ever seen half written.
#
# The host defines:
#   guarded          the paths that it is about to replace or remove
#   unpack           a function that unpacks `archive` into the current folder
#   describe_staged  a function that describes the unpacked files
#   apply            a function that changes the copy
#   describe_placed  a function that describes the files in their places
#
# It prints a listing of the guarded paths that have been written since the survey, and ends there if there are any.
# Otherwise these fields follow: a listing of the staged files; the clock; a listing of the placed files.
stage=$own/stage
trap 'rm -rf -- "$archive" "$stage"' EXIT

# Takes one file out of the archive, where there is no `tar`.
extract() {
  local offset=$1 length=$2 mode=$3 path=$4
  tail -c "+$((offset + 1))" -- "$archive" 2>/dev/null | head -c "$length" >"$path"
  chmod "$mode" "$path"
}

# Moves files of one folder from the stage to the copy.
place() {
  local folder=${1%/*} path files=()
  for path; do
    if [ -L "$stage/$path" ]; then
      # The mv of uutils 0.0.30 moves a link that leads nowhere only to a full name. An old link of that name goes
      # first, since mv would follow it into a folder.
      [ ! -L "$project/$path" ] || rm -f -- "$project/$path"
      mv -f -- "$stage/$path" "$project/$path"
    else
      files+=("$path")
    fi
  done
  ((${#files[@]} == 0)) || (cd -- "$stage" && mv -f -- "${files[@]}" "$project/$folder/")
}

# Puts the whole stage in place of a copy that is still empty.
place_everything() {
  rmdir -- "$project"
  mv -- "$stage" "$project"
  cd -- "$project" || exit 1
}

set -e
umask 0
rm -rf -- "$stage"
mkdir -m 755 -- "$stage"
cd -- "$stage"
unpack
staged=$(describe_staged)
cd -- "$project"

touch -- "$own/checked"
is_busy=false
for path in ${guarded[@]+"${guarded[@]}"}; do
  # A time in the future was set on purpose, and says nothing about when.
  if [[ ! -L $path && $path -nt $own/surveyed && ! $path -nt $own/checked ]]; then
    describe 0 "$path" || true
    is_busy=true
  fi
done
end_field
if [[ $is_busy = true ]]; then
  exit 0
fi

apply
printf '%s\n\0' "$staged"
read_clock checked
describe_placed || true
end_field
