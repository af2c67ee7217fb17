# shellcheck shell=bash disable=SC2154
# Goes before each script, and keeps it from running if it has arrived too late. `fence.rs` is the other side.
#
# The host sets:
#   __toolyard_latest   the last moment at which the script may begin, in hundredths of a second of the node's uptime
#
# It prints the byte 036, `begun` or `late`, a space, the uptime, and the byte 037.
# This file is joined into one line, so that the script's own line numbers hold. So every statement ends in `;`.
read -r __toolyard_now _ </proc/uptime;
__toolyard_now=${__toolyard_now/./};
if ((10#$__toolyard_now > __toolyard_latest)); then
  printf '\036late %s\037' "$__toolyard_now";
  exit;
fi;
printf '\036begun %s\037' "$__toolyard_now";
unset __toolyard_now __toolyard_latest;
