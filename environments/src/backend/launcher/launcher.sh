# shellcheck shell=bash disable=SC2154
# The launcher: the far end of a channel that is kept open, which runs one script after another.
# `channel.rs` is the other side.
#
# The host defines:
#   word   a random word that no script's output holds
#   stub   the source of `stub.sh`, the bash that waits for one script
#
# A *mark* is the byte 036, the word, a space and a line of text. Each script has one *turn*:
#   1. launcher -> host   the mark `idle`, on stdout and on stderr
#   2. host -> launcher   a line with the word. The launcher starts a stub, which now owns the channel's stdin
#   3. host -> stub       the script, and then its input
#   4. script -> host     its output. If its input has a known length, a `head` takes exactly that much off the channel
#                         and then prints the mark `fed` on stderr (see `frame` in stub.rs)
#   5. launcher -> host   the mark `exit CODE`, on stdout and on stderr, as soon as the script's shell has ended
#
# Each of the script's two outputs passes through a `cat` of its own, which ends only when nobody holds its pipe any
# more. The next `idle` waits for both. So a process that outlives its script delays the channel's reuse, and can never
# write into the next script's output.
#
# Bash reads this source from the same stdin, so the braces make it read all of it before it runs any.
{
  unset BASH_ENV ENV

  mark() {
    local text=$1
    printf '\036%s %s\n' "$word" "$text"
  }

  # Fails at the end of input, and on any other line, which would be input that the last script left unread.
  await_turn() {
    local line
    mark idle || return
    mark idle >&2 || return
    IFS= read -r line || return
    [ "$line" = "$word" ]
  }

  take_turn() {
    local code
    # The script's stderr moves to descriptor 4, so that this shell's notices about jobs are not mixed into it.
    exec 4>&2 2>/dev/null
    # Job control gives the script a process group of its own, so `kill 0` does not reach the launcher.
    set -m
    "$BASH" --noprofile --norc -c "$stub" bash <&0 2>&4 4>&- &
    set +m
    wait "$!"
    code=$?
    mark "exit $code"
    mark "exit $code" >&4
  }

  while await_turn; do
    # The `cat` for stderr keeps the pipe to the `cat` for stdout open as descriptor 3, so the pipeline waits for both.
    { take_turn; } 2> >(exec cat 3>&1 >&2) | cat
  done
  exit
}
