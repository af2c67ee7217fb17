# shellcheck shell=bash disable=SC2154
# Prints a file, or a folder's content as a tar. `download.rs` is the other side.
#
# The host defines:
#   path     the absolute path to read
#   wanted   `file`, `folder` or `either`
#
# The first line is `folder`, or `file MODE SIZE`, and the bytes follow. They are whole only if the status is 0.
NO_TAR=3

fail() {
  local reason=$1
  echo "$path: $reason" >&2
  exit 1
}

if [ -d "$path" ]; then
  [ "$wanted" = file ] && fail 'Is a directory'
  type -P tar >/dev/null || exit "$NO_TAR"
  cd -P -- "$path" || exit 1
  unset TAR_OPTIONS
  echo folder
  exec tar -cf - .
fi

# Opening a pipe would wait for a writer, and a device may never end.
[[ -e $path && ! -f $path ]] && fail 'It is neither a regular file nor a folder'
exec <"$path" || exit 1
[ "$wanted" = folder ] && fail 'Not a directory'
stat -L -c 'file %a %s' -- "$path" 2>/dev/null || stat -L -f 'file %Lp %z' -- "$path" || exit 1
exec cat
