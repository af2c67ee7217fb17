# shellcheck shell=bash
# Sets the array `stat` to a command that prints a line for each of its arguments:
#
#   SECONDS[.FRACTION] PATH
#
# The time is that of the last change. The command always lists `./` first, so that it succeeds without other arguments.

# shellcheck disable=SC2034 # The host appends the line that uses the array.
if stat -c %Y / >/dev/null 2>&1; then
  stat=(stat -c '%.9Y %n' ./)
else
  # This is the stat of BSD and macOS.
  stat=(stat -f '%Fm %N' ./)
fi
