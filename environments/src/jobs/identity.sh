# shellcheck shell=bash
# Prints what tells a process from any other that has had its id: the boot and its start time.
# It prints nothing for a process that has ended.
identity() {
  local pid=$1
  if [ ! -e /proc/self/stat ]; then
    LC_ALL=C TZ=UTC ps -o lstart= -p "$pid"
    return
  fi
  local stat='' boot=''
  read -r -d '' stat <"/proc/$pid/stat"
  read -r boot </proc/sys/kernel/random/boot_id
  # The program's name may hold spaces, so the fields are counted from the bracket that closes it.
  # shellcheck disable=SC2206
  local fields=(${stat##*) })
  local state=${fields[0]} start_time=${fields[19]}
  if [[ -n $stat && $state != Z ]]; then
    printf %s "$boot $start_time"
  fi
} 2>/dev/null
