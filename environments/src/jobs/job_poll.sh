# shellcheck shell=bash disable=SC2154
# Looks at the spool of a job to which the host has no connection. job.sh describes the spool.
#
# The host sets:
#   folder          the job's spool folder
#   supervisor      the process id of the job's supervisor
#   known_identity  the supervisor's identity when it started
#   offset          how many bytes of the output the host has
#   identity        the function of identity.sh
# The script prints:
#   a line with `running`, the job's exit code, or `lost`
#   a line with the offset of what follows, which is beyond the host's if the spool has moved on
#   the output from that offset
exec 2>/dev/null

status=lost
if [ "$(identity "$supervisor")" = "$known_identity" ]; then
  status=running
fi
if read -r exit_code <"$folder/exit"; then
  status=$exit_code
  # The last output may still be on its way to the spool.
  sleep 0.1
fi
echo "$status"

segments=("$folder"/out.*)
if [ ! -e "${segments[0]}" ]; then
  echo "$offset"
  exit 0
fi
oldest_offset=$((10#${segments[0]##*.}))
if ((offset < oldest_offset)); then
  offset=$oldest_offset
fi
echo "$offset"

for segment in "${segments[@]}"; do
  segment_offset=$((10#${segment##*.}))
  known_bytes=$((offset > segment_offset ? offset - segment_offset : 0))
  tail -c "+$((known_bytes + 1))" "$segment" || break
done
exit 0
