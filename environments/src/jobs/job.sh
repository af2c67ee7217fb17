# shellcheck shell=bash disable=SC2154
# Supervises a background job, so that the job and its result outlive the host process.
#
# The host sets:
#   folder          the private folder of all jobs
#   id              the job's id, which names its spool folder in there
#   script          the bash that the job runs
#   inherited_path  the PATH that the job starts with
#   identity        the function of identity.sh
# On stderr the script prints three fields, each ended by a NUL: the spool folder, its own identity, and the process id
# of the job's shell. Both outputs of the job go to stdout, as the *live copy*. It exits with the job's code.
#
# A connection can stay open with nobody reading it, which would hold the job up for ever. So a live copy that stalls is
# cut off, and a newline on stderr tells the host that the rest of the output is only in the spool.
#
#   job -> tee -+-> dd -> the spool
#               +-> cat -> stdout
#
# The spool folder holds:
#   out.OFFSET  the latest two segments of the output, each named after its offset in the whole
#   exit        the job's exit code, once it has ended
folder=$folder/$id
mkdir "$folder" || exit 1
exec 4>&2 2>/dev/null

# Tells the host, and ends the `cat` of the live copy. If that has ended already, another process may have its id.
cut_live_copy() {
  if [[ -n $live_identity && $(identity "$live_copy") == "$live_identity" ]]; then
    echo >&4
    kill -KILL "$live_copy"
  fi
}

# Waits for the end of stdin. Meanwhile it cuts the live copy if, for ten seconds, the job's output waits on
# descriptor 6 and the segment does not grow. The `read` of bash 3 cannot tell that, and returns at its first timeout.
watch_for_stall() {
  local segment=$1
  local stalled_looks=0 size last_size=''
  while read -r -t 2 _ || (($? > 128)); do
    size=''
    if read -r -t 0 -u 6; then
      size=$(wc -c <"$segment")
    fi
    if [[ -z $size || $size != "$last_size" ]]; then
      stalled_looks=0
    elif ((++stalled_looks == 5)); then
      cut_live_copy
    fi
    last_size=$size
  done
}

# Copies stdin to the spool. If that fails, as on a full disk, the rest is discarded so that the job can go on.
write_spool() {
  local segment_bytes=262144
  local offset=0 size=0 new_size previous='' current
  # The watching then takes no process of its own, which counts where a sandbox allows only so many.
  shopt -s lastpipe
  while :; do
    printf -v current '%s/out.%015d' "$folder" "$offset"
    # The dd of uutils cuts the file at its position when it ends, and holds output back if it is told not to. So a
    # segment is opened only once, which keeps that position at its end.
    ((size > 0)) || exec 8>>"$current" || break
    # Unlike head, dd passes on each read at once.
    # Nothing is written to descriptor 7, whose closing only says that dd has ended.
    dd bs=16384 count=64 7>&1 >&8 | watch_for_stall "$current"
    ((PIPESTATUS[0] == 0)) || break
    new_size=$(wc -c <"$current") || break
    ((new_size > size)) || break
    size=$((new_size))
    if ((size >= segment_bytes)); then
      if [ -n "$previous" ]; then
        rm -f "$previous"
      fi
      previous=$current
      offset=$((offset + size))
      size=0
    fi
  done
  exec cat
}

# Copies stdin to stdout and to descriptor 5, and goes on if the reader of the second has ended.
split_output() {
  # The tee of uutils before 0.6 dies with its reader unless it is given -p, which that of BusyBox does not know.
  # Given -p, that of uutils 0.0.30 never starts if its stdout is a pipe, so both pipes are named as files.
  exec 7>&1 >/dev/null
  if tee -p </dev/null; then
    exec tee -p /dev/fd/7 /dev/fd/5
  fi
  exec tee /dev/fd/7 /dev/fd/5
}

# Copies stdin to the spool and to the live copy. It ignores the signals that a vanished host or a kill would send, so
# that the job's last words are kept.
relay_output() {
  trap '' HUP PIPE TERM
  exec 6<&0 >/dev/null
  exec < <(split_output <&6)
  exec 5>&-
  write_spool
}

# Succeeds once all output has been passed on, and fails after this many fiftieths of a second.
await_output() {
  local rounds=$1
  while kill -0 "$relay" || kill -0 "$live_copy"; do
    ((rounds-- > 0)) || return 1
    sleep 0.02
  done
}

exec 5> >(trap '' HUP TERM && exec cat 4>&-)
live_copy=$!
live_identity=$(identity "$live_copy")
exec > >(relay_output)
relay=$!
exec 5>&-
printf '%s\0%s\0' "$folder" "$(identity $$)" >&4

# The supervisor outlives a signal, to record the exit code. The script reaches the job through a pipe, because it
# holds the shell's state, which must not show in the arguments of a process.
trap : HUP TERM
# shellcheck disable=SC2016
PATH=$inherited_path "$BASH" --noprofile --norc -c 'eval "$(</dev/fd/3)"' bash 2>&1 \
  3< <(printf %s "printf '%d\\0' \$\$ >&4; exec 3<&- 4>&-; $script")
exit_code=$?

# The relay ends with the output. If it has not after a second, the live copy is behind or a survivor holds the output
# open. The job ends all the same, once its last words have had time to reach the spool.
trap '' PIPE
exec >/dev/null </dev/null
if ! await_output 50; then
  cut_live_copy
  await_output 15
fi
echo "$exit_code" >"$folder/exit"
exit "$exit_code"
