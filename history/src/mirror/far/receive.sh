# shellcheck shell=bash disable=SC2154
# Adds stdin to the archive that the host is sending.
#
# The host sets:
#   offset  how many bytes it has sent before
#   size    how many there should be afterwards
#   filter  the command that turns stdin into those bytes, as an array
enter
advance
archive=$own/incoming
if ((offset == 0)); then
  : >"$archive"
fi
if ! "${filter[@]}" >>"$archive" || (($(wc -c <"$archive") != size)); then
  rm -f -- "$archive"
  echo 'the files did not arrive whole' >&2
  exit 1
fi
