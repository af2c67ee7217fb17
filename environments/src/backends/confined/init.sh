# shellcheck shell=bash disable=SC2154
# Process 1 of the sandbox. It starts a fresh bash for each script, and the kernel ends everything in the sandbox when it
# exits. No process in the sandbox can signal it. `spawner.rs` is the other side.
#
# The host defines:
#   pipes  the folder in which it makes named pipes
#   stub   the source of `stub.sh`, the bash that waits for one script
#
# Stdin is a socket, which unlike a pipe cannot be opened again through /proc and held open. This script writes `ready`
# to it, and then runs each line that arrives, until toolyard ends. A line exports a variable or calls a function below.
#
# A start has a name. On the pipe NAME.status its *waiter* prints an empty line once all its streams are open, and later
# a line with the exit code.

# Starts a stub on the pipes NAME.in, NAME.out and NAME.err.
start_stub() {
  local base=$pipes/$1
  {
    exec <"$base.in" >"$base.out" 4>"$base.err" 3>"$base.status" || exit
    echo >&3
    # Job control gives the script a process group of its own, so `kill 0` does not reach the waiter. Unless stdin
    # is named, a subshell gives /dev/null to what it starts in the background.
    set -m
    "$BASH" --noprofile --norc -c "$stub" bash <&0 2>&4 3>&- 4>&- &
    set +m
    # The host takes the end of these pipes to mean that the script has left nothing running.
    exec <&- >&- 4>&-
    wait "$!"
    echo "$?" >&3
  } &
  disown
}

# Starts the remaining words as a command, in a session whose terminal is the given one.
start_on_terminal() {
  local base=$pipes/$1 terminal=$2
  shift 2
  {
    exec <>"$terminal" 3>"$base.status" || exit
    echo >&3
    setsid -c "$@" >&0 2>&0 3>&-
    echo "$?" >&3
  } &
  disown
}

exec >/dev/null 2>&1
cd / || exit
# Without job control, whatever is started in the background would ignore SIGINT and SIGQUIT.
set -m
echo ready >&0
while IFS= read -r order; do
  eval "$order"
done
