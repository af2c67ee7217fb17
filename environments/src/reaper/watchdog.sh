# shellcheck shell=bash disable=SC2034,SC2154
# The crash watchdog: waits in the sandbox, and ends the host's commands if the host dies without doing so.
# `watchdog.rs` is the other side, and `kill_tree.sh` is sent along with this file.
#
# The host defines:
#   own_mark           the pattern that matches this process, and every earlier watchdog of the same host
#   is_replacement     true if the host has lost contact with an earlier watchdog
#   reconnect_seconds  how long the host gets to reconnect once our input has ended
#   silence_seconds    how long the host may be silent before it counts as dead, or nothing for no limit
#
# The watchdog prints `ready`, and then reads one order from each line of its input:
#   watch KEY MARKS CLEANUP   remember a pattern of marks and a command, either of which may be empty
#   unwatch KEY               forget them
#   exit                      end without killing anything
#   an empty line             nothing; this is a heartbeat
# When the input ends, it waits and then kills all that has a remembered mark. A host that has only lost its connection
# starts a replacement in the meantime, which ends this watchdog before it gets that far.

# A cut connection must not take the watchdog with it, and the programs that it starts must not look like watchdogs.
trap '' HUP PIPE
export -n TOOLYARD_CALL
roots=() doubtful_roots=() marks=() cleanups=()

watch() {
  local key=$1 pattern=$2 cleanup=$3
  [ -z "$pattern" ] || marks[key]=$pattern
  [ -z "$cleanup" ] || cleanups[key]=$cleanup
}

unwatch() {
  local key=$1
  unset "marks[$key]" "cleanups[$key]"
}

end_earlier_watchdogs() {
  local marks=("$own_mark") grace_polls=0
  kill_members
}

# Sets `order`, and fails at the end of input or after a silence. If the sandbox has had no CPU time, the wait can run
# out although the host's lines are there to be read.
read_order() {
  local rest
  IFS= read -r ${silence_seconds:+-t "$silence_seconds"} order && return
  (($? > 128)) && read -r -t 0 && IFS= read -r -t "$silence_seconds" rest && order+=$rest
}

if $is_replacement; then
  end_earlier_watchdogs
fi
echo ready
while read_order; do
  eval "$order"
done
((reconnect_seconds == 0)) || sleep "$reconnect_seconds"
kill_and_clean_up
