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
# of the job's shell. Both outputs of the job go to stdout. It exits with the job's code.
#
# The spool folder holds:
#   out.OFFSET  the latest two segments of the output, each named after its offset in the whole
#   exit        the job's exit code, once it has ended
folder=$folder/$id
mkdir "$folder" || exit 1
exec 4>&2 2>/dev/null

# Copies stdin to the spool. If that fails, as on a full disk, the rest is discarded so that the job can go on.
write_spool() {
  local segment_bytes=262144
  local offset=0 size=0 new_size previous='' current
  while :; do
    printf -v current '%s/out.%015d' "$folder" "$offset"
    # Unlike head, dd passes on each read at once. Without notrunc, the dd of uutils empties the file at the end.
    dd bs=16384 count=64 conv=notrunc >>"$current" || break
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

# Copies stdin to stdout and to the spool. It ignores the signals that a vanished host or a kill would send, so that
# the job's last words are kept. It waits for the spool, which would otherwise write into a folder being removed.
relay_output() {
  trap '' HUP PIPE TERM
  exec 4>&- 5> >(write_spool >/dev/null 4>&-)
  local spool_writer=$!
  # The tee of uutils before 0.6 dies with its reader unless it is given -p, which that of BusyBox does not know.
  if tee -p </dev/null; then
    tee -p /dev/fd/5
  else
    tee /dev/fd/5
  fi
  exec 5>&-
  wait "$spool_writer"
}

exec > >(relay_output)
relay=$!
printf '%s\0%s\0' "$folder" "$(identity $$)" >&4

# The supervisor outlives a signal, to record the exit code. The script reaches the job through a pipe, because it
# holds the shell's state, which must not show in the arguments of a process.
trap : HUP TERM
# shellcheck disable=SC2016
PATH=$inherited_path "$BASH" --noprofile --norc -c 'eval "$(</dev/fd/3)"' bash 2>&1 \
  3< <(printf %s "printf '%d\\0' \$\$ >&4; exec 3<&- 4>&-; $script")
exit_code=$?

# The relay ends with the output. If a survivor still holds that open, the job ends after a second all the same.
exec >/dev/null </dev/null
for ((round = 0; round < 50; round++)); do
  kill -0 "$relay" || break
  sleep 0.02
done
echo "$exit_code" >"$folder/exit"
exit "$exit_code"
